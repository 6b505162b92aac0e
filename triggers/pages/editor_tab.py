from typing import Any

from accounts.access import MemberRequest
from agents.editor.views import agent_editor
from triggers.pages.editing import kind_choices
from triggers.pages.views import listed_triggers
from workflows.editor.views import workflow_editor
from workflows.models import Target


def _context(request: MemberRequest, target: Target) -> dict[str, Any]:
    shown = list(listed_triggers(request.member).filter(pk__in=target.triggers.all()))
    hidden = target.triggers.count() - len(shown)
    return {"triggers": shown, "hidden": hidden, **kind_choices(request.member, target)}


agent_tab = agent_editor.tab_view("triggers/tab.html", _context)
workflow_tab = workflow_editor.tab_view("triggers/tab.html", _context)
