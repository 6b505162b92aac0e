"""The page behind a connect link, and a channel's outside callers for its owner."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from approvals.models import Pause
from approvals.pauses import reject
from connections.actions import connect_with_key, reconnect_with_key, unique_connection_name
from connections.models import Server
from connections.oauth.views import OUTSIDE_CALLER_KEY
from connections.views import KeyForm
from core.errors import Refused
from core.web.rate_limit import check_rate_limit
from triggers.a2a.connect_links import find_pause, is_unexpired
from triggers.a2a.outside_callers import forget_caller
from triggers.callers.admission import find_trigger
from triggers.models import Trigger
from triggers.pages.views import PAGE_SIZE

# Each try makes a request to the server, with a key that may be a guess.
TRIES = "10/m"


# Not exempt from the CSRF check: a caller's own site could send a visitor through a sign-in.
@login_not_required
@never_cache
@sensitive_post_parameters("key")
@require_http_methods(["GET", "HEAD", "POST"])
def connect(request: HttpRequest, organization: str, slug: str, token: str) -> HttpResponse:
    """Once the account works, the task goes on by itself."""
    trigger = find_trigger(organization, slug, "a2a")
    pause = find_pause(trigger, token) if trigger and trigger.enabled else None
    if pause and not pause.is_pending:
        return _render_connect(request, 200, outcome=pause.outcome)
    server = pause and Server.objects.restrict(pause.member).filter(pk=pause.subject).first()
    if not (trigger and pause and server and is_unexpired(trigger, token)):
        return _render_connect(request, 404)
    form = KeyForm(server, request.POST if "key" in request.POST else None)
    context = {"trigger": trigger, "caller": pause.member, "server": server, "form": form}
    try:
        if request.method == "POST" and (address := _handle_post(request, pause, server, form)):
            return redirect(address)
    except Refused as refusal:
        return _render_connect(request, 200, problem=str(refusal), **context)
    return _render_connect(request, 200, **context)


def _handle_post(request: HttpRequest, pause: Pause, server: Server, form: KeyForm) -> str | None:
    """Connect or decline. Returns the address to go to, or None if the form has an error."""
    caller = pause.member
    if "decline" in request.POST:
        reject(caller, pause)
        return request.path
    if seconds := check_rate_limit(f"connect:{caller.pk}", TRIES):
        raise Refused(f"Too many tries. Try again in {seconds} seconds.")
    broken = server.connections.filter(owner=caller).first()
    if server.auth == Server.Auth.OAUTH:
        # Imported here, since the OAuth client is slow to import.
        from connections.oauth.flow import start_sign_in

        name = unique_connection_name(caller, server)
        address = start_sign_in(caller, server, connection=broken, name=name, next_url="")
        request.session[OUTSIDE_CALLER_KEY] = [caller.user_id, request.path]
        return address
    if not form.is_valid():
        return None
    if broken:
        reconnect_with_key(caller, broken, form.credentials())
    else:
        connect_with_key(caller, server, form.credentials())
    return request.path


def _render_connect(request: HttpRequest, status: int, **context: Any) -> HttpResponse:
    response = render(request, "triggers/a2a/connect.html", context, status=status)
    response["X-Robots-Tag"] = "noindex, nofollow, noarchive"
    return response


@require_safe
def callers(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = _own_channel(request, slug)
    known = trigger.outside_callers.select_related("member__user")
    known = known.prefetch_related("member__connections__server")
    page = Paginator(known, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "triggers/a2a/callers.html", {"trigger": trigger, "page": page})


def forget(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    caller = get_object_or_404(_own_channel(request, slug).outside_callers, pk=pk)
    if request.method != "POST":
        return render(request, "triggers/a2a/forget.html", {"caller": caller})
    name = str(caller)
    forget_caller(request.member, caller)
    messages.success(request, f"Forgot {name}.")
    return HttpResponseClientRedirect(reverse("a2a:callers", args=[slug]))


def _own_channel(request: MemberRequest, slug: str) -> Trigger:
    return access(Trigger, request.member, slug=slug, kind="a2a", owner=request.member)
