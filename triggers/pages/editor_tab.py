"""The Triggers tab of the editors."""

from typing import Any

from django.http import HttpResponse

from accounts.access import MemberRequest
from agents.editor.views import agent_editor
from triggers.pages.editing import kind_choices
from triggers.pages.views import listed_triggers
from workflows.editor.views import workflow_editor
from workflows.models import Target


def agent_tab(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    return agent_editor.render_tab(request, agent, "triggers/tab.html", _context(request, agent))


def workflow_tab(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_editor.get_managed(request, slug)
    context = _context(request, workflow)
    return workflow_editor.render_tab(request, workflow, "triggers/tab.html", context)


def _context(request: MemberRequest, target: Target) -> dict[str, Any]:
    shown = list(listed_triggers(request.member).filter(pk__in=target.triggers.all()))
    hidden = target.triggers.count() - len(shown)
    return {"triggers": shown, "hidden": hidden, **kind_choices(request.member, target)}
