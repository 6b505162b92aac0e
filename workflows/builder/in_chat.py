"""What a save adds to a chat: a question before it, or a link after it."""

from django.urls import NoReverseMatch, reverse

from accounts.models import Level
from tools.calls.context import CallContext
from tools.catalog import Tool
from tools.models import ToolCall
from workflows.models import TARGETS

SAVING_TOOLS = {"builder_save_workflow": "workflow", "builder_save_agent": "agent"}


def ask_before_colleagues_draft(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """An `ApprovalRule`. Anyone can share a draft with the member, and read what is put there."""
    if tool.server or tool.name not in SAVING_TOOLS or not context.is_coworker:
        return None
    managed = TARGETS[SAVING_TOOLS[tool.name]].objects.restrict(context.member, Level.MANAGE)
    draft = managed.filter(slug=record.arguments["slug"]).first()
    if draft and draft.owner and context.member.is_colleague(draft.owner):
        return f"“{draft}” belongs to {draft.owner.email}, who can read what is saved there."
    return None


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
