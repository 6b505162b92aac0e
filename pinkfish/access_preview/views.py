"""What the buttons of the access preview and of a connection's narrow shares do."""

from functools import partial
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest, access
from accounts.models import Level
from accounts.share_dialog.views import revoke_with_warning, show_shares
from agents.editor.views import agent_editor
from agents.models import Agent, AgentVersion
from connections.models import Connection
from connections.narrow_shares import accept_version, end_narrow_share
from core.errors import Refused
from pinkfish.access_preview.connection_shares import (
    share_through_agent,
    share_with_same_people,
    through_agent,
)
from pinkfish.access_preview.preview import build_previews
from workflows.models import Workflow

sharing_tab = agent_editor.tab_view("agents/editor/sharing.html")


def pin_warning(request: MemberRequest, slug: str) -> HttpResponse:
    """The warning about broken pins. It shows above every tab, as few people open Sharing."""
    agent = agent_editor.get_managed(request, slug)
    pins = [pin for each in build_previews(request.member, agent) for pin in each.broken_pins]
    return render(request, "access/pin_warning.html", {"agent": agent, "pins": pins})


@require_POST
def share_pinned_in_workflow(
    request: MemberRequest, slug: str, connection_slug: str
) -> HttpResponse:
    workflow = access(Workflow, request.member, Level.MANAGE, slug=slug)
    connection = access(Connection, request.member, Level.MANAGE, slug=connection_slug)
    share_with_same_people(request.member, workflow, connection)
    return show_shares(request, workflow)


@require_POST
def share_pinned(request: MemberRequest, slug: str, connection_slug: str) -> HttpResponse:
    member = request.member
    agent = agent_editor.get_managed(request, slug)
    connection = access(Connection, member, Level.MANAGE, slug=connection_slug)
    if "narrow" in request.POST:
        version = _require_posted_version(request, agent) if "version" in request.POST else None
        share_through_agent(member, agent, connection, version)
    else:
        share_with_same_people(member, agent, connection)
    return show_shares(request, agent)


@require_POST
def accept(request: MemberRequest, slug: str, connection_slug: str) -> HttpResponse:
    agent = access(Agent, request.member, slug=slug)
    connection = access(Connection, request.member, Level.MANAGE, slug=connection_slug)
    accept_version(
        request.member, connection, through_agent(agent, _require_posted_version(request, agent))
    )
    return show_shares(request, connection)


@require_POST
def end_share(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    connection = access(Connection, request.member, Level.MANAGE, slug=slug)
    share = get_object_or_404(connection.narrow_shares, pk=pk)
    revoke = partial(end_narrow_share, request.member, share)
    return revoke_with_warning(request, connection, share.audience, revoke)


def _require_posted_version(request: MemberRequest, agent: Agent) -> AgentVersion:
    if agent.published is None or request.POST.get("version") != str(agent.published.pk):
        raise Refused("Another version was published meanwhile. Open this again to see it.")
    return agent.published
