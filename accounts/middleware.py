"""Every view needs an active member, unless it is marked `login_not_required`.

A request acts in the organization of the page that sent it. Forms, scripts and sockets name it.
The session only says where a request goes that names none, such as a typed address.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.contrib.sessions.backends.base import SessionBase
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from accounts.models import Member
from accounts.sign_in.required_sign_on import may_enter
from accounts.submit_once import add_hidden_fields, forget_submit
from core.db.prepared import prepared
from core.errors import Overloaded, Refused
from core.web.links import public_url, refusal_response

ORGANIZATION_KEY = "organization"
ORGANIZATION_FIELD = "_organization"
ORGANIZATION_HEADER = "X-Organization"
# page.js sets it just before a link is followed or the page is reloaded.
TAB_COOKIE = "tab_organization"

NOT_A_MEMBER = (
    "That page belongs to an organization where you are not an active member. "
    "What you typed is still on it."
)
SIGN_ON_FIRST = "{} now requires single sign-on. Sign on in another tab, and try again."


def current_member(user: Any, session: SessionBase, named: str | None = None) -> Member | None:
    """The user's membership of the organization whose id is `named`, if they have one.

    With none named, it is the one that this browser last used, or else their oldest. One that
    requires single sign-on is None for any other session.
    """
    member = _chosen_membership(user, session, named)
    return member if member and may_enter(member, session) else None


def open_memberships(request: Any) -> list[Member]:
    """Those of the user's memberships in which this session may act."""
    return [each for each in active_memberships(request.user) if may_enter(each, request.session)]


def _chosen_membership(user: Any, session: SessionBase, named: str | None = None) -> Member | None:
    if not user.is_authenticated:
        return None
    mine = {str(member.organization_id): member for member in active_memberships(user)}
    if named:
        return mine.get(named)
    return mine.get(session.get(ORGANIZATION_KEY, "")) or next(iter(mine.values()), None)


@prepared
def active_memberships(user: Any) -> QuerySet[Member]:
    memberships = Member.objects.active().filter(user=user.pk).order_by("created_at")
    return memberships.select_related("user", "organization")


def enter_organization(request: Any, organization_id: UUID) -> None:
    """Have the redirect that answers this request, and new tabs, open in that organization."""
    request.session[ORGANIZATION_KEY] = request.organization_id = str(organization_id)


def shareable_page_url(organization_id: UUID, view_name: str, slug: str) -> str:
    """A link to pass on. It names the organization if any member has a second one."""
    users = Member.objects.filter(organization=organization_id).values("user")
    elsewhere = Member.objects.filter(user__in=users).exclude(organization=organization_id)
    query = f"?{ORGANIZATION_FIELD}={organization_id}" if elsewhere.exists() else ""
    return public_url(view_name, slug) + query


class MemberMiddleware(MiddlewareMixin):
    def process_request(self, request: Any) -> None:
        request.member = SimpleLazyObject(lambda: current_member(request.user, request.session))
        request.organization_id = request.session_organization_id = None

    def process_view(self, request: Any, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        # allauth guards its own pages, which concern the user rather than a membership.
        if not getattr(view, "login_required", True) or view.__module__.startswith("allauth."):
            return None
        if not request.user.is_authenticated:
            forget_submit(request)
            if request.htmx:
                here = request.htmx.current_url_abs_path or "/"
                return HttpResponseClientRedirect(redirect_to_login(here).url)
            return redirect_to_login(request.get_full_path())
        tab = request.COOKIES.get(TAB_COOKIE)
        if tab and tab != request.session.get(ORGANIZATION_KEY):
            request.session[ORGANIZATION_KEY] = tab
        request.member = _chosen_membership(request.user, request.session)
        if request.member is None:
            return render(request, "no_organization.html", status=403)
        usual, named = str(request.member.organization_id), _take_named_organization(request)
        request.names_organization = bool(named)
        if named and named != usual:
            member = _chosen_membership(request.user, request.session, named)
            if member is None:
                return refusal_response(request, NOT_A_MEMBER)
            request.member = member
        if not may_enter(request.member, request.session):
            return _ask_to_sign_on(request)
        request.organization_id, request.session_organization_id = named or usual, usual
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Show a refused action's reason: to scripts as text, to a form on the page it was on."""
        if isinstance(error, Http404):
            return _try_other_organizations(request)
        if not isinstance(error, Refused):
            return None
        forget_submit(request)
        page = request.headers.get("Referer", "")
        is_form_post = request.method == "POST" and "text/html" in request.headers.get("Accept", "")
        if is_form_post and url_has_allowed_host_and_scheme(page, request.get_host()):
            messages.error(request, str(error))
            return redirect(page)
        status, headers = (
            (error.status, error.headers) if isinstance(error, Overloaded) else (409, {})
        )
        return HttpResponse(str(error), "text/plain; charset=utf-8", status, headers=headers)

    def process_response(self, request: Any, response: HttpResponse) -> HttpResponse:
        here = request.organization_id
        add_hidden_fields(response, {ORGANIZATION_FIELD: here} if here else {})
        if here and TAB_COOKIE in request.COOKIES:
            response.delete_cookie(TAB_COOKIE)
        if here and here not in (
            request.session_organization_id,
            request.session.get(ORGANIZATION_KEY),
        ):
            for header in ("Location", "HX-Redirect"):
                if url_has_allowed_host_and_scheme(response.get(header), request.get_host()):
                    response[header] = _with_organization(response[header], here)
        return response


def _ask_to_sign_on(request: Any) -> HttpResponse:
    organization, request.member = request.member.organization, None
    forget_submit(request)
    if request.method != "GET" or request.htmx:
        return refusal_response(request, SIGN_ON_FIRST.format(organization))
    context = {"organization": organization, "others": open_memberships(request)}
    context["next"] = _with_organization(request.get_full_path(), str(organization.pk))
    return render(request, "accounts/sign_on_required.html", context, status=403)


def _try_other_organizations(request: Any) -> HttpResponse | None:
    """Open a link from Slack or a tool's result in whichever of the user's organizations has it.

    Only an address with a UUID qualifies, since a slug can mean another object there.
    """
    match, usual = request.resolver_match, request.member
    has_id = any(isinstance(each, UUID) for each in match.kwargs.values())
    if not (has_id and request.method == "GET" and request.organization_id):
        return None
    for member in [] if request.names_organization else open_memberships(request):
        if member != usual:
            request.member, request.organization_id = member, str(member.organization_id)
            with suppress(Http404):
                return match.func(request, *match.args, **match.kwargs)
    request.member, request.organization_id = usual, str(usual.organization_id)
    return None


def _take_named_organization(request: Any) -> str | None:
    """It is taken out of the query, where the admin console would read it as a filter."""
    in_query = request.GET.get(ORGANIZATION_FIELD)
    if in_query is not None:
        request.GET = request.GET.copy()
        del request.GET[ORGANIZATION_FIELD]
    in_header = request.headers.get(ORGANIZATION_HEADER)
    return in_header or request.POST.get(ORGANIZATION_FIELD) or in_query


def _with_organization(url: str, organization_id: str) -> str:
    parts = urlsplit(url)
    query = QueryDict(parts.query, mutable=True)
    query[ORGANIZATION_FIELD] = organization_id
    return parts._replace(query=query.urlencode()).geturl()
