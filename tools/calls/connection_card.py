"""The views behind the Connection Required card and the connection picker."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from accounts.models import Level, Member
from approvals.cards import render_card
from approvals.models import Pause
from approvals.pauses import PauseAlreadySettled, answer
from connections.actions import (
    connect_with_key,
    join_credentials,
    reconnect_with_key,
    unique_connection_name,
)
from connections.models import Connection, Server
from connections.narrow_shares import narrow_shares_to
from core.errors import Refused


@require_POST
@sensitive_post_parameters("user", "key")
def enter_key(request: MemberRequest, pk: UUID) -> HttpResponse:
    pause, server, broken = _pending_request(request.member, pk)
    key = join_credentials(server, request.POST.get("user", ""), request.POST.get("key", ""))
    if broken:
        reconnect_with_key(request.member, broken, key)
    else:
        connect_with_key(request.member, server, key)
    pause.refresh_from_db()
    return HttpResponse(render_card(pause, request.member))


@require_POST
def sign_in(request: MemberRequest, pk: UUID) -> HttpResponse:
    """Start an OAuth sign-in that returns to the page which shows the card."""
    # Imported here to keep the OAuth libraries out of start-up.
    from connections.oauth.flow import start_sign_in

    member = request.member
    _, server, broken = _pending_request(member, pk)
    if server.auth != Server.Auth.OAUTH:
        raise Refused(f'"{server.name}" does not use OAuth.')
    here = "/" + (request.htmx.current_url_abs_path or "").lstrip("/\\")
    name = unique_connection_name(member, server)
    return HttpResponseClientRedirect(
        start_sign_in(member, server, connection=broken, name=name, next_url=here)
    )


@require_POST
def pick(request: MemberRequest, pk: UUID) -> HttpResponse:
    pause, _, _ = _pending_request(request.member, pk)
    choose_connection(request.member, pause, request.POST.get("connection", ""))
    return HttpResponse(render_card(pause, request.member))


def choose_connection(member: Member, pause: Pause, chosen: str) -> None:
    """Answer a picker with the connection id `chosen`. The caller has checked who may decide."""
    # Whether a narrow share covers this very call is the resolver's to say when the run goes on.
    is_usable = any(each["id"] == chosen for each in pause.details["choices"]) and (
        Connection.objects.restrict(member).filter(pk=chosen).exists()
        or narrow_shares_to(member).filter(connection=UUID(chosen)).exists()
    )
    if not is_usable:
        raise Refused("That connection is not available to you.")
    answer(member, pause, chosen)


def _pending_request(member: Member, pk: UUID) -> tuple[Pause, Server, Connection | None]:
    """The pause, its server, and the connection that it asks to have renewed."""
    pause = get_object_or_404(Pause.objects.for_decider(member), pk=pk, kind=Pause.Kind.CONNECTION)
    if not pause.is_pending:
        raise PauseAlreadySettled(pause)
    server = access(Server, member, pk=pause.subject)
    broken = pause.details["reconnect"]
    managed = server.connections.restrict(member, Level.MANAGE)
    return pause, server, managed.filter(pk=broken["id"]).first() if broken else None
