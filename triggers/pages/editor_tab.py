"""The Triggers tab of the editors."""

from typing import Any

from django.http import HttpResponse

from accounts.access import MemberRequest
from agents.editor import frame as agent_frame
from triggers.pages.editing import choices_for
from triggers.pages.listing import listed_triggers
from workflows.editor import frame as workflow_frame
from workflows.targets import Target


def agent_tab(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_frame.managed_agent(request, slug)
    return agent_frame.render_tab(request, agent, "triggers/tab.html", _context(request, agent))


def workflow_tab(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_frame.managed_workflow(request, slug)
    context = _context(request, workflow)
    return workflow_frame.render_tab(request, workflow, "triggers/tab.html", context)


def _context(request: MemberRequest, target: Target) -> dict[str, Any]:
    shown = list(listed_triggers(request.member).filter(pk__in=target.triggers.all()))
    hidden = target.triggers.count() - len(shown)
    return {"triggers": shown, "hidden": hidden, **choices_for(request.member, target)}
