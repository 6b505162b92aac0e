"""A server's prompts and resources, passed on at its own address."""

import asyncio
import json
from functools import partial

from django.utils import timezone
from mcp_types import SERVER_INFO_META_KEY

from accounts.models import Member
from approvals.public_links import redact_link_tokens_in_json
from connections.client import UpstreamError
from connections.client.endpoint import ErrorReply
from connections.models import Connection, Server
from connections.upstream import ask_upstream, note_use, upstream_capabilities
from core.stages import in_stage
from gateway.abandoned_writes import current_delivery
from gateway.calls import HOW_TO_PICK, Later, already, call_slot, gateway_context
from gateway.json_rpc import (
    HTTP_ERROR,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    JsonRpcError,
    Request,
)
from tools.calls.call_path import new_record
from tools.calls.context import CallContext
from tools.calls.gates import CallBlocked, resolve_connection
from tools.calls.records import finish_call
from tools.calls.results import Result
from tools.models import ToolCall
from tools.servers.provider import server_key

MAX_ANSWER_BYTES = 16 * 1024 * 1024
# A slower server does not hold up a client that is connecting.
GREETING_SECONDS = 3

RESOURCE_NOT_FOUND = -32002  # before 2026-07-28
OFFERED = ("prompts", "resources", "completions")
# For each method, the parameters that are passed on. The first is required, unless it is a cursor.
PARAMETERS: dict[str, dict[str, type]] = {
    "prompts/list": {"cursor": str},
    "prompts/get": {"name": str, "arguments": dict},
    "resources/list": {"cursor": str},
    "resources/templates/list": {"cursor": str},
    "resources/read": {"uri": str},
    "completion/complete": {"ref": dict, "argument": dict, "context": dict},
}
# These fetch content with someone's account, so they leave a record as a call does.
RECORDED = {"prompts/get": "Get a prompt", "resources/read": "Read a resource"}
WHEN_NOT_OFFERED: dict[str, Json] = {
    "prompts/list": {"prompts": []},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": []},
    "completion/complete": {"completion": {"values": []}},
}


def begin_capabilities(member: Member, server: Server | None) -> Later[Json]:
    """Which of prompts, resources and completions the server has for `member`."""
    if server is None:
        return already({})
    context = gateway_context(member)
    try:
        connection = _connection(context, server, new_record(context, server.slug, {}, None))
    except CallBlocked:
        return already({})
    return partial(_capabilities, server, connection)


async def _capabilities(server: Server, connection: Connection | None) -> Json:
    try:
        async with asyncio.timeout(GREETING_SECONDS):
            declared = await upstream_capabilities(server, connection)
    except TimeoutError:
        return {name: {} for name in OFFERED}
    except UpstreamError:
        return {}
    return {name: {} for name in OFFERED if name in declared}


def begin_relay(member: Member, server: Server, request: Request, is_modern: bool) -> Later[Json]:
    """The rest of the first stage of a request for one of `PARAMETERS`."""
    params, pcid, delivery = (
        _read_params(request),
        request.params.get("PCID"),
        current_delivery.get(),
    )
    if not delivery.held.enter_context(call_slot(f"{server_key(server)}:{member.pk}")):
        message = f"{server.name} has too many calls in progress. Try again shortly."
        raise JsonRpcError(HTTP_ERROR, message)
    context = gateway_context(member, str(pcid).strip().lower() if pcid else None)
    record = new_record(context, f"{server.slug}/{request.method}", params, None)
    record.title = f"{server.name}: {RECORDED.get(request.method)}"[:320]
    record.repeatable, record.started_at = True, timezone.now()
    try:
        connection = _connection(context, server, record)
    except CallBlocked as denial:
        raise JsonRpcError(HTTP_ERROR, f"{denial} {HOW_TO_PICK}") from None
    if connection:
        note_use(connection)

    async def relay() -> Json:
        outcome, status = Result.error("The caller cancelled it."), ToolCall.Status.CANCELLED
        try:
            with delivery.cancellable():
                answer = await _fetch(server, connection, request.method, params, is_modern)
                outcome, status = Result.of("Passed on to the caller."), ToolCall.Status.SUCCEEDED
                return answer
            raise JsonRpcError(HTTP_ERROR, outcome.text)
        except JsonRpcError as error:
            if not delivery.has_given_up:
                outcome, status = Result.error(error.message), ToolCall.Status.FAILED
            raise
        finally:
            if request.method in RECORDED:
                await in_stage(finish_call, context, record, outcome, status)

    return relay


def _connection(context: CallContext, server: Server, record: ToolCall) -> Connection | None:
    return resolve_connection(context, server, server_key(server), record)


def _read_params(request: Request) -> Json:
    kinds = PARAMETERS[request.method]
    params = {name: request.params[name] for name in kinds if request.params.get(name) is not None}
    for name, kind in kinds.items():
        is_required = name == next(iter(kinds)) and name != "cursor"
        if (is_required or name in params) and not isinstance(params.get(name), kind):
            what = "a string" if kind is str else "an object"
            raise JsonRpcError(INVALID_PARAMS, f'{request.method} takes "{name}" as {what}.')
    return params


async def _fetch(
    server: Server, connection: Connection | None, method: str, params: Json, is_modern: bool
) -> Json:
    try:
        answer = await ask_upstream(
            server, connection, method, params, current_delivery.get().listener
        )
    except UpstreamError as error:
        code = error.code if isinstance(error, ErrorReply) else None
        if code == METHOD_NOT_FOUND and method in WHEN_NOT_OFFERED:
            return WHEN_NOT_OFFERED[method]
        if code not in (INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND):
            raise JsonRpcError(INTERNAL_ERROR, str(error)) from None
        code = code if code == RESOURCE_NOT_FOUND and not is_modern else INVALID_PARAMS
        data = {"uri": params["uri"]} if "uri" in params else None
        raise JsonRpcError(code, str(error), data=data) from None
    if len(json.dumps(answer)) > MAX_ANSWER_BYTES:
        message = f"{server.name} sent more than the limit of {MAX_ANSWER_BYTES:,} bytes."
        raise JsonRpcError(INTERNAL_ERROR, message)
    # These describe the hop that just ended. What a member may see can change with any share.
    for name in ("ttlMs", "cacheScope"):
        answer.pop(name, None)
    if isinstance(meta := answer.get("_meta"), dict):
        meta.pop(SERVER_INFO_META_KEY, None)
    redacted: Json = redact_link_tokens_in_json(answer)
    return redacted
