"""What every request passes: its token, its rate, and the size and shape of its body."""

import json
import math
from collections.abc import Collection
from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from accounts.models import User
from accounts.models.tokens import Token
from accounts.tokens import InvalidToken, WrongScope, authenticate, parse_bearer
from core.errors import InvalidInput
from core.schemas.validation import is_nested_deeper
from core.web.asgi import compression_fault
from core.web.rate_limit import check_rate_limit
from core.web.uploads import File, MalformedForm, parse_multipart

MAX_BODY_BYTES = 2_000_000
MAX_BODY_DEPTH = 32
MAX_PAGE_SIZE = 200


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token]:
        view: Any = (request.parser_context or {})["view"]
        try:
            token = authenticate(
                parse_bearer(request.headers.get("Authorization", "")), view.scopes
            )
        except InvalidToken as error:
            raise exceptions.AuthenticationFailed(str(error)) from None
        except WrongScope as error:
            raise exceptions.PermissionDenied(str(error)) from None
        return token.member.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}


class TokenRateLimit(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        assert isinstance(request.auth, Token)
        self.seconds = check_rate_limit(request.auth.rate_key)
        return self.seconds is None

    def wait(self) -> int | None:
        return self.seconds


class BodyTooLarge(InvalidInput, exceptions.APIException):
    status_code = 413
    default_detail = f"The body is larger than {MAX_BODY_BYTES:,} bytes."


def read_body(request: HttpRequest) -> dict[str, Any]:
    """JSON whatever its Content-Type, as from `curl -d`. DRF's parsers skip a chunked body."""
    body = request.read(MAX_BODY_BYTES + 1) or b"{}"
    if len(body) > MAX_BODY_BYTES:
        raise BodyTooLarge
    if fault := compression_fault(body, request.headers.get("Content-Encoding", "")):
        raise exceptions.ParseError(fault)
    if not isinstance(data := _parse_json(body, "The body"), dict):
        raise exceptions.ParseError("The body must be a JSON object.")
    return data


def read_form(
    request: HttpRequest, json_fields: Collection[str]
) -> tuple[dict[str, Any], list[File]]:
    """A multipart body's values and its files. The values of `json_fields` are read as JSON."""
    try:
        fields, files = parse_multipart(request, request.read())
    except MalformedForm as error:
        raise exceptions.ParseError(str(error)) from None
    if repeated := [name[:100] for name, texts in fields.items() if len(texts) > 1]:
        raise exceptions.ValidationError({repeated[0]: ["Send this field once."]})
    return {
        name: _parse_json(text.encode(), f"“{name}”") if name in json_fields else text
        for name, [text] in fields.items()
    }, files


def _parse_json(text: bytes, what: str) -> Any:
    too_deep = f"{what} is nested more than {MAX_BODY_DEPTH} levels deep."
    try:
        data = json.loads(text, parse_float=_parse_finite, parse_constant=_parse_finite)
    except RecursionError:
        raise exceptions.ParseError(too_deep) from None
    except ValueError as error:
        raise exceptions.ParseError(f"{what} is not valid JSON: {error}") from None
    if is_nested_deeper(data, MAX_BODY_DEPTH):
        raise exceptions.ParseError(too_deep)
    return data


def _parse_finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError("a number is not finite")
    return value


class AlwaysJSON(DefaultContentNegotiation):
    """JSON is all there is, so a careless Accept header is no error."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Pagination(PageNumberPagination):
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = MAX_PAGE_SIZE
