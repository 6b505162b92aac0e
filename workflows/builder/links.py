"""The link to a saved draft, for the chat."""

from django.urls import NoReverseMatch, reverse

from tools.models import ToolCall

SAVING_TOOLS = {"builder_save_workflow": "workflow", "builder_save_agent": "agent"}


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
