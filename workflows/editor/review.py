"""What publishing a workflow would change."""

from collections.abc import Iterator

from accounts.models import Member
from agents.editor.review import Review, compare_text, review_tools
from workflows.definition import RUN_CODE, Definition, Step
from workflows.editor.drafts import as_yaml
from workflows.models import Workflow, WorkflowDefinition, WorkflowVersion


def review_workflow(member: Member, live: WorkflowDefinition | None, draft: Workflow) -> Review:
    live = live or WorkflowVersion()
    old, new = live.parsed, draft.parsed
    changed = [step for step in new.calling_steps if step not in old.calling_steps]
    used_anew = {draft.bindings.get(name, "") for step in changed for name in step.tool_names}
    if draft.drafted_by:
        # An unchanged step sends other values once a step before it has changed.
        used_anew |= set(draft.bindings.values())
    tools = review_tools(member, live.selection, draft.selection, used_anew)
    # Not the YAML as typed, whose comments could say anything.
    steps = compare_text("Steps", as_yaml(live.content).rstrip(), as_yaml(draft.content).rstrip())
    return Review(
        [*tools.sections, steps],
        [*_weakened_approvals(old, changed), *tools.warnings],
    )


def _weakened_approvals(old: Definition, changed: list[Step]) -> Iterator[str]:
    """A step is compared with its namesake and with those that call the same, as after a rename."""
    for step in changed:
        tools = set(step.tool_names) - {RUN_CODE}
        earlier = [
            each
            for each in old.calling_steps
            if each.asks and (each.id == step.id or tools.intersection(each.tool_names))
        ]
        if not earlier or any(_guard(each) == _guard(step) for each in earlier):
            continue
        if step.asks:
            yield f"Step “{step.id}” changes who may approve it."
        elif any(each.id == step.id for each in earlier):
            yield f"Step “{step.id}” no longer asks for approval."
        else:
            yield f"Step “{step.id}” asks for no approval, where “{earlier[0].id}” does."


def _guard(step: Step) -> tuple[bool, bool, set[str]]:
    return step.asks, step.approval == "public", set(step.approvers)
