"""Admitting a request from outside: its key, its rate, its identity token and its body."""

from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic_core import from_json

from accounts.tokens import InvalidToken, parse_bearer
from core.errors import Overloaded, Refused
from core.web.asgi import compression_fault
from core.web.rate_limit import check_rate_limit
from core.web.uploads import File, MalformedForm, parse_multipart
from runs.models import Run
from triggers.callers.keys import caller_digest, is_valid_key
from triggers.callers.verification import SigningKeysUnavailable, verify_caller
from triggers.kinds import Claims
from triggers.models import Trigger
from workflows.definition import BadInputs

MAX_BODY_BYTES = 1_000_000
IDENTITY_HEADER = "X-Identity-Token"


class HttpRefusal(Refused):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, dict(headers or {})


@dataclass(frozen=True)
class Caller:
    trigger: Trigger
    claims: Claims | None = None

    def runs(self) -> QuerySet[Run]:
        """The only runs that this caller may read or cancel."""
        return Run.objects.filter(
            firing__trigger=self.trigger,
            firing__caller=caller_digest(self.claims),
            # Asked each time, so that these also end a wait or a stream.
            firing__trigger__key_hash=self.trigger.key_hash,
            firing__trigger__enabled=True,
            firing__trigger__owner__is_active=True,
        )


def find_trigger(organization: str, slug: str, *kinds: str) -> Trigger | None:
    triggers = Trigger.objects.filter(organization__slug=organization, slug=slug, kind__in=kinds)
    return triggers.select_related("owner__user", "organization", "identity_provider").first()


def admit(request: HttpRequest, trigger: Trigger | None, key: str = "") -> Caller:
    """Check the request's key, rate and identity token, or raise `HttpRefusal`.

    A missing trigger gets the same answer as a wrong key.
    """
    key = key or request.headers.get("X-API-Key", "").strip() or _bearer(request)
    if trigger is None or not is_valid_key(trigger, key):
        message = "The key is missing, or is not this trigger’s."
        raise HttpRefusal(401, message, {"WWW-Authenticate": "Bearer"})
    return admit_authenticated(request, trigger)


def admit_authenticated(request: HttpRequest, trigger: Trigger) -> Caller:
    """Like `admit`, for a request whose key or signature has been checked."""
    limit_rate(trigger)
    if trigger.identity_provider is None:
        return Caller(trigger)
    # Where the key has a header of its own, the token may be the Bearer token.
    beside_key = _bearer(request) if "X-API-Key" in request.headers else ""
    try:
        token = request.headers.get(IDENTITY_HEADER, "").strip() or beside_key
        return Caller(trigger, verify_caller(trigger, token))
    except SigningKeysUnavailable as error:
        raise HttpRefusal(503, str(error), {"Retry-After": "30"}) from None
    except InvalidToken as error:
        raise HttpRefusal(401, str(error), {"WWW-Authenticate": "Bearer"}) from None


def limit_rate(trigger: Trigger) -> None:
    if seconds := check_rate_limit(f"trigger:{trigger.pk}"):
        message = f"Too many requests. Try again in {seconds} seconds."
        raise HttpRefusal(429, message, {"Retry-After": str(seconds)})


def read_body(request: HttpRequest, limit: int = MAX_BODY_BYTES) -> bytes:
    body = request.read(limit + 1)
    if len(body) > limit:
        raise HttpRefusal(413, f"The body is larger than {limit:,} bytes.")
    if fault := compression_fault(body, request.headers.get("Content-Encoding", "")):
        raise HttpRefusal(415, fault)
    return body


def read_multipart(request: HttpRequest, body: bytes) -> tuple[dict[str, list[str]], list[File]]:
    try:
        return parse_multipart(request, body)
    except MalformedForm as error:
        raise HttpRefusal(400, str(error)) from None


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        data = from_json(body.removeprefix(BOM_UTF8).strip() or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise HttpRefusal(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise HttpRefusal(400, "The body must be a JSON object.")
    return data


def http_status(refusal: Refused) -> int:
    if isinstance(refusal, HttpRefusal | Overloaded):
        return refusal.status
    return 400 if isinstance(refusal, BadInputs) else 409


def http_headers(refusal: Refused) -> dict[str, str]:
    return dict(refusal.headers) if isinstance(refusal, HttpRefusal | Overloaded) else {}


def endpoint(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """A view for outside callers. It has no session, and a refusal becomes JSON."""

    @wraps(view)
    def answer(request: HttpRequest, **parts: Any) -> HttpResponseBase:
        try:
            return view(request, **parts)
        except Refused as refusal:
            fields = {"fields": refusal.fields} if isinstance(refusal, BadInputs) else {}
            body = {"detail": str(refusal), **fields}
            return JsonResponse(body, status=http_status(refusal), headers=http_headers(refusal))

    return login_not_required(csrf_exempt(answer))


def _bearer(request: HttpRequest) -> str:
    return parse_bearer(request.headers.get("Authorization", ""))
