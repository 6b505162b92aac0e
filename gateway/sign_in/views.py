"""The consent page, and the endpoints that clients call without a session."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from accounts.access import MemberRequest
from accounts.middleware import active_memberships
from accounts.models.tokens import Scope
from accounts.submit_once import forget_submit
from core.web.links import public_url
from core.web.rate_limit import check_rate_limit
from gateway.models import SETS, SIDEKICK, ToolSet
from gateway.sign_in import clients
from gateway.sign_in.addresses import is_address
from gateway.sign_in.consents import Authorization, give_consent

MAX_REGISTRATIONS_FROM_ONE_ADDRESS = "60/h"
MAX_REGISTRATIONS = "1000/h"
MAX_FETCHES_FOR_ONE_MEMBER = "30/m"

# A script can call any tool.
ADDRESSES_OF_ALL_TOOLS = ("", "/gateway", "/code-execution")
# Any site's script may call, since no cookie is read.
CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Expose-Headers": "Retry-After",
}

View = Callable[..., HttpResponse]


def for_clients(method: str) -> Callable[[View], View]:
    """Open a view to programs and to other sites' scripts."""

    def decorate(view: View) -> View:
        @wraps(view)
        def answer(request: HttpRequest, **parts: str) -> HttpResponse:
            # Or a stranger could have any number of answers stored, each with a new submit token.
            forget_submit(request)
            is_preflight = request.method == "OPTIONS"
            response = HttpResponse(status=204) if is_preflight else view(request, **parts)
            for name, value in CORS_HEADERS.items():
                response[name] = value
            return response

        allowed = require_http_methods([method, "OPTIONS"])
        return login_not_required(csrf_exempt(never_cache(allowed(answer))))

    return decorate


@for_clients("GET")
def resource_metadata(request: HttpRequest, address: str = "") -> HttpResponse:
    address = f"/{address}".removesuffix("/")
    if not is_address(address):
        return _error(404, "invalid_target", "The gateway has no such address.")
    return JsonResponse(
        {
            "resource": settings.PINKFISH_URL + address,
            "resource_name": "Pinkfish",
            "authorization_servers": [settings.PINKFISH_URL],
            "scopes_supported": [Scope.GATEWAY],
            "bearer_methods_supported": ["header"],
        }
    )


@for_clients("GET")
def server_metadata(request: HttpRequest) -> HttpResponse:
    return JsonResponse(
        {
            "issuer": settings.PINKFISH_URL,
            "authorization_endpoint": public_url("sign_in:authorize"),
            "token_endpoint": public_url("sign_in:token"),
            "registration_endpoint": public_url("sign_in:register"),
            "revocation_endpoint": public_url("sign_in:revoke"),
            "scopes_supported": [Scope.GATEWAY],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": clients.GRANT_TYPES,
            "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }
    )


@for_clients("POST")
def register(request: HttpRequest) -> HttpResponse:
    try:
        metadata = clients.read_metadata(request.read(clients.MAX_METADATA_BYTES + 1))
        client, answer = clients.new_client(metadata)
    except clients.InvalidClient as error:
        return _error(400, error.code, str(error))
    caller = get_adapter().get_client_ip(request)
    seconds = check_rate_limit(f"register:{caller}", MAX_REGISTRATIONS_FROM_ONE_ADDRESS)
    if seconds := seconds or check_rate_limit("register", MAX_REGISTRATIONS):
        refusal = _error(429, "too_many_requests", f"Register again in {seconds} seconds.")
        refusal["Retry-After"] = seconds
        return refusal
    client.save()
    return JsonResponse(answer, status=201)


@for_clients("POST")
def token(request: HttpRequest) -> HttpResponse:
    return _answer_client(_protocol().answer_token_request, request)


@for_clients("POST")
def revoke(request: HttpRequest) -> HttpResponse:
    return _answer_client(_protocol().answer_revocation, request)


@never_cache
def authorize(request: MemberRequest) -> HttpResponse:
    """Asks each time: a program on the member's computer can pass for one that they know."""
    protocol = _protocol()
    try:
        if request.method != "POST":
            _fetch_metadata(request)
        asked = protocol.read_authorization(request.GET)
    except (clients.InvalidClient, protocol.InvalidAuthorization) as error:
        reply = getattr(error, "reply_url", "")
        # Anyone can register an address, so only a person's click leads to another site.
        if clients.is_loopback(reply.partition("?")[0]):
            return HttpResponseRedirect(reply)
        context = {"reason": error, "reply_url": reply, "host": urlsplit(reply).netloc}
        return render(request, "gateway/sign_in_refused.html", context, status=400)
    if request.method != "POST":
        return _consent_page(request, asked)
    answer = {"error": "access_denied"}
    if "allow" in request.POST:
        # A set that is gone must not make the consent a wider one.
        slug = _slug_of_set(asked) or request.POST.get("tool_set")
        tool_set = next((each for each in _tool_sets(request, asked) if each.slug == slug), None)
        if slug and not tool_set:
            return _consent_page(request, asked, has_lost_set=True)
        builds = _may_build(asked) and request.POST.get("scope") == Scope.BUILD
        scope = Scope.BUILD if builds else Scope.GATEWAY
        answer = {"code": give_consent(request.member, asked, tool_set, scope)}
    return HttpResponseRedirect(protocol.reply_url(asked.redirect_uri, asked.state, **answer))


def _fetch_metadata(request: MemberRequest) -> None:
    """Only here, so that no stranger can have Pinkfish fetch anything."""
    # As in the protocol, a blank parameter is none.
    client_id = next(filter(None, request.GET.getlist("client_id")), "")
    if "://" in client_id:
        if seconds := check_rate_limit(f"client:{request.member.pk}", MAX_FETCHES_FOR_ONE_MEMBER):
            raise clients.InvalidClient(f"Too many sign-ins. Try again in {seconds} seconds.")
        clients.fetch_client(client_id)


def _may_build(asked: Authorization) -> bool:
    return asked.address == f"/{SIDEKICK}"


def _slug_of_set(asked: Authorization) -> str:
    return asked.address.partition(f"/{SETS}")[2]


def _tool_sets(request: MemberRequest, asked: Authorization) -> list[ToolSet]:
    """Those that this consent can be limited to. A limited token gets its set at /gateway too."""
    usable = ToolSet.objects.restrict(request.member)
    if asked.address in ("", "/gateway"):
        return list(usable)
    return list(usable.filter(slug=_slug_of_set(asked)))


def _consent_page(
    request: MemberRequest, asked: Authorization, has_lost_set: bool = False
) -> HttpResponse:
    tool_sets, is_for_set = _tool_sets(request, asked), bool(_slug_of_set(asked))
    context = {
        "tool_sets": tool_sets,
        "is_for_set": is_for_set,
        "has_no_set": has_lost_set or (is_for_set and not tool_sets),
        "client": asked.client,
        "address": asked.address,
        "may_build": _may_build(asked),
        "reaches_all": asked.address in ADDRESSES_OF_ALL_TOOLS,
        "redirect_host": urlsplit(asked.redirect_uri).netloc,
        "is_loopback": clients.is_loopback(asked.redirect_uri),
        "others": [each for each in active_memberships(request.user) if each != request.member],
        "query": request.GET.urlencode(),
    }
    return render(request, "gateway/consent.html", context)


def _answer_client(answer: Callable[..., tuple[int, Any]], request: HttpRequest) -> HttpResponse:
    authorization = request.headers.get("Authorization", "")
    status, content = answer(request.POST, authorization)
    response = JsonResponse(content, status=status)
    if status == 401 and authorization:
        response["WWW-Authenticate"] = 'Basic realm="Pinkfish"'
    return response


def _error(status: int, code: str, description: str) -> HttpResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)


def _protocol() -> Any:
    """oauthlib is imported at the first sign-in, not at start-up."""
    return import_module("gateway.sign_in.protocol")
