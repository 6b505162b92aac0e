"""The home page: Coworker, the next step to take, the member's agents and conversations."""

from dataclasses import dataclass

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from accounts.access import MemberRequest
from accounts.models import Level, Member
from accounts.models.invitations import Invitation
from agents.chat.panel import Panel, Starter
from agents.editor.base import list_runnable
from agents.models import Agent
from approvals.models import Pause
from connections.models import Connection, Server
from runs.models import Surface

SHOWN_AGENTS = 6
SHOWN_CONVERSATIONS = 6


@dataclass(frozen=True)
class Suggestion:
    agent: Agent
    starters: list[Starter]

    @property
    def approval_starter(self) -> Starter | None:
        return next((each for each in self.starters if each.needs_approval), None)


@never_cache
@require_GET
def home(request: MemberRequest) -> HttpResponse:
    member = request.member
    steps = checklist(member)
    suggestion = None if steps["chat"] and steps["approval"] else suggest_agent(member)
    if not (steps["approval"] or (suggestion and suggestion.approval_starter)):
        del steps["approval"]  # there is nothing to try it on
    chats = member.conversations.filter(surface=Surface.CHAT).exclude(title="")
    context = {
        "panel": Panel.for_coworker(member),
        "steps": steps,
        "steps_done": sum(steps.values()),
        "suggestion": suggestion,
        "agents": list_runnable(Agent, member)[:SHOWN_AGENTS],
        "conversations": chats.select_related("agent")[:SHOWN_CONVERSATIONS],
    }
    return render(request, "agents/home.html", context)


def checklist(member: Member) -> dict[str, bool]:
    """Whether each getting-started step is done, in the order to take them."""
    connected = Q(auth=Server.Auth.NONE) | Q(connections__in=Connection.objects.restrict(member))
    chats = member.conversations.filter(surface__in=[Surface.CHAT, Surface.PREVIEW])
    steps = {
        "server": Server.objects.restrict(member).filter(connected).exists(),
        "chat": chats.exclude(title="").exists(),
        "approval": Pause.objects.approvals()
        .filter(member=member, status__in=[Pause.Status.APPROVED, Pause.Status.REJECTED])
        .exists(),
        "agent": Agent.objects.restrict(member, Level.MANAGE).exists(),
    }
    if member.is_admin:
        organization = member.organization
        steps["model"] = organization.language_models.exists()
        steps["teammate"] = (
            organization.members.exclude(pk=member.pk).exists()
            or Invitation.objects.open().filter(organization=organization).exists()
        )
    return steps


def suggest_agent(member: Member) -> Suggestion | None:
    """A published agent to try first: the oldest, unless a later one has more to show."""
    agents = Agent.objects.restrict(member).filter(enabled=True).select_related("published")
    suggestions = [
        Suggestion(agent, Panel(member, agent, Surface.CHAT).starters)
        for agent in agents.exclude(published=None).order_by("created_at")[:SHOWN_AGENTS]
    ]
    return max(
        suggestions,
        key=lambda each: (bool(each.approval_starter), bool(each.starters)),
        default=None,
    )
