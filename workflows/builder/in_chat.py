"""What a save adds to a chat: a question before it, or a link after it."""

from django.urls import NoReverseMatch, reverse

from accounts.models import Level
from agents.models import Agent
from core.yaml_files import YamlError
from runs.destinations.peoples_text import PeoplesText, fixed_addresses
from runs.destinations.rule import check_sources
from tools.calls.context import CallContext
from tools.calls.gates import Reason
from tools.catalog import Tool
from tools.models import ToolCall
from workflows.builder.documents import Written
from workflows.definition import without_samples
from workflows.models import TARGETS, Target

SAVING_TOOLS = {"builder_save_workflow": "workflow", "builder_save_agent": "agent"}


def ask_before_colleagues_draft(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """An `ApprovalRule`. Anyone can share a draft with the member, and read what is put there."""
    if not _is_coworkers_save(context, tool):
        return None
    draft = _stored_draft(context, tool, record)
    if draft and draft.owner and context.member.is_colleague(draft.owner):
        return f"“{draft}” belongs to {draft.owner.email}, who can read what is saved there."
    return None


def ask_before_new_addresses(context: CallContext, tool: Tool, record: ToolCall) -> Reason | None:
    """An `ApprovalRule`. A draft's runs trust its addresses, so outside text must add none."""
    if not _is_coworkers_save(context, tool):
        return None
    try:
        written = without_samples(Written.read(record.arguments["yaml"]).definition)
    except YamlError:
        return None  # nothing will be stored
    draft, had = _stored_draft(context, tool, record), set[str]()
    if draft:
        stored = draft.instructions if isinstance(draft, Agent) else without_samples(draft.content)
        had = PeoplesText([], [stored]).addresses
    new = [each for each in fixed_addresses(written) if each.key not in had]
    return check_sources(context, tool, record, new)


def _is_coworkers_save(context: CallContext, tool: Tool) -> bool:
    return tool.server is None and tool.name in SAVING_TOOLS and context.is_coworker


def _stored_draft(context: CallContext, tool: Tool, record: ToolCall) -> Target | None:
    managed = TARGETS[SAVING_TOOLS[tool.name]].objects.restrict(context.member, Level.MANAGE)
    return managed.filter(slug=record.arguments["slug"]).first()


def link_to_draft(record: ToolCall) -> tuple[str, str] | None:
    """A label and a path. A server may have the tool's name, so no address is taken from it."""
    answer, kind = record.result.value, SAVING_TOOLS[record.name]
    if not (isinstance(answer, dict) and answer.get("saved") is True):
        return None
    try:
        path = reverse(f"{kind}s:edit", args=[answer.get("slug")])
    except NoReverseMatch:
        return None
    return f"Open the draft of “{str(answer.get('name'))[:100]}”", path
