"""What workflows add to `agents.versions`: bound tools, tests and copies. Callers check Manage."""

from collections.abc import Mapping

from django.db import transaction

from accounts.audit import audit
from accounts.models import Member
from agents.gallery.copies import require_same_person
from agents.machine_edits import require_accepted
from agents.versions import create_draft, lock_draft, snapshot_draft
from tools.catalog import PROVIDERS
from workflows.definition import Definition
from workflows.models import Workflow, WorkflowVersion


def bind_tools(member: Member, definition: Definition, before: Mapping[str, str]) -> dict[str, str]:
    """The toolset key of each tool name: as `member` finds it, or else as in `before`."""
    bindings = {}
    for name in definition.tool_names:
        prefix, _, own_name = name.partition("_")
        found = (provider.find(member, prefix, own_name) for provider in PROVIDERS.values())
        if tool := next((each for each in found if each and each.choosable), None):
            bindings[name] = tool.toolset_key
        elif name in before:
            bindings[name] = before[name]
    return bindings


@transaction.atomic
def version_to_test(member: Member, workflow: Workflow) -> WorkflowVersion:
    lock_draft(workflow)
    require_accepted(member, workflow)
    workflow.check_draft()
    return snapshot_draft(member, workflow)


@transaction.atomic
def duplicate_workflow(member: Member, workflow: Workflow, name: str, owner: Member) -> Workflow:
    """`owner` is the same person as `member`. In another organization, tools are matched by
    name and pins are left behind."""
    require_same_person(member, owner)
    copy = Workflow(
        organization=owner.organization,
        owner=owner,
        name=name,
        description=workflow.description,
        machine_edits=workflow.machine_edits_of_copy,
        **workflow.definition(),
    )
    if owner.organization_id != workflow.organization_id:
        copy.bindings, copy.pins = bind_tools(owner, workflow.parsed, {}), {}
    audit(member, "duplicated", workflow, into=owner.organization.slug)
    return create_draft(owner, copy)
