"""Handling one HTTP request to the gateway: host, token, rate limit and size."""

import logging
from contextlib import closing

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from accounts.models.tokens import Scope, Token
from accounts.tokens import InvalidToken, WrongScope, authenticate, parse_bearer
from core.grouped_stages import in_grouped_stage
from core.outages import RETRY_SECONDS, outage_cause
from core.web.asgi import compression_fault
from core.web.rate_limit import check_rate_limit
from gateway.abandoned_writes import Delivery, abandon_request, current_delivery, request_key
from gateway.approval_wait import wait_for_approval
from gateway.calls import Later
from gateway.endpoints import NoSuchServer, NoSuchTool
from gateway.json_rpc import (
    ANSWER,
    HTTP_ERROR,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    MAX_BODY_BYTES,
    Json,
    JsonRpcError,
    Reply,
    Request,
    read_request,
)
from gateway.models import SIDEKICK
from gateway.protocol import begin_request
from gateway.questions import SESSION_HEADER, pass_on_reply, store_answer
from gateway.server_content import RECORDED
from gateway.sign_in.addresses import challenge

logger = logging.getLogger(__name__)


async def handle_request(
    slug: str, method: str, headers: dict[str, str], body: bytes, delivery: Delivery | None = None
) -> Reply:
    """The reply to a request at /`slug`. Every failure becomes a JSON-RPC error."""
    request: Request | None = None
    current_delivery.set(delivery := delivery or Delivery())

    def begin() -> Later[Json] | None:
        nonlocal request
        token = _authenticate_request(slug, method, headers)
        if request is None:
            _count_request(token)
        request = _read_body(headers, body)
        _track_request(token, request, headers.get(SESSION_HEADER, ""), delivery)
        return None if request.id is None else begin_request(token, slug, request, headers)

    with closing(delivery), delivery.held:
        try:
            finish = await in_grouped_stage(begin)
            if not (request and finish):
                return Reply(202)
            result = await finish()
            if delivery.awaited:
                result = await wait_for_approval(delivery, result, begin)
            reply = request.reply(result, delivery.channel.headers)
        except Exception as error:
            fault = _as_json_rpc_error(slug, error)
            fault.request_id = request.id if request else fault.request_id
            reply = fault.reply()
        if delivery.question_id:
            await pass_on_reply(delivery, reply)
    return reply


def _as_json_rpc_error(slug: str, error: Exception) -> JsonRpcError:
    match error:
        case JsonRpcError():
            return error
        case NoSuchServer():
            return JsonRpcError(HTTP_ERROR, str(error), 404)
        case NoSuchTool():
            return JsonRpcError(INVALID_PARAMS, str(error))
    logger.error("A request to the gateway at /%s failed", slug, exc_info=error)
    if cause := outage_cause(error):
        return JsonRpcError(HTTP_ERROR, cause, 503, {"retry-after": str(RETRY_SECONDS)})
    return JsonRpcError(INTERNAL_ERROR, "The request failed because of an internal error.", 500)


def _read_body(headers: dict[str, str], body: bytes) -> Request:
    if len(body) > MAX_BODY_BYTES:
        raise JsonRpcError(INVALID_REQUEST, f"A request may have {MAX_BODY_BYTES:,} bytes.", 413)
    if cause := compression_fault(body, headers.get("content-encoding", "")):
        raise JsonRpcError(INVALID_REQUEST, cause, 415)
    return read_request(body)


def _track_request(token: Token, request: Request, session: str, delivery: Delivery) -> None:
    """Note what is needed to keep a caller waiting, and to know when it has given up."""
    if request.method == "notifications/cancelled":
        abandon_request(request_key(token.pk, session, request.params.get("requestId")))
    elif request.method == ANSWER:
        store_answer(token, request.params)
    elif request.method == "tools/call" or request.method in RECORDED:
        meta = request.params.get("_meta")
        wanted = meta.get("progressToken") if isinstance(meta, dict) else None
        if type(wanted) in (str, int) and delivery.channel.takes_events:
            delivery.channel.progress_token = wanted
        delivery.track(request_key(token.pk, session, request.id))
        delivery.is_call = True
        delivery.token_name = token.name


def _authenticate_request(slug: str, method: str, headers: dict[str, str]) -> Token:
    host, _port = split_domain_port(headers.get("host", ""))
    if not validate_host(host, settings.ALLOWED_HOSTS):
        raise JsonRpcError(HTTP_ERROR, "Use the address that is set as PINKFISH_URL.", 403)
    if method != "POST":
        message = "This MCP endpoint takes POST only: it keeps no sessions and no streams."
        raise JsonRpcError(HTTP_ERROR, message, 405, {"allow": "POST, OPTIONS"})
    jwt = parse_bearer(headers.get("authorization", ""))
    scopes = [Scope.GATEWAY, Scope.BUILD] if slug == SIDEKICK else [Scope.GATEWAY]
    try:
        token = authenticate(jwt, scopes, f"/{slug}")
    except InvalidToken as error:
        sign_in = {"www-authenticate": challenge(f"/{slug}", has_token=bool(jwt))}
        raise JsonRpcError(HTTP_ERROR, str(error), 401, sign_in) from None
    except WrongScope as error:
        raise JsonRpcError(HTTP_ERROR, str(error), 403) from None
    return token


def _count_request(token: Token) -> None:
    if seconds := check_rate_limit(token.rate_key):
        message = f"This token has made too many requests. Try again in {seconds} seconds."
        raise JsonRpcError(HTTP_ERROR, message, 429, {"retry-after": str(seconds)})
