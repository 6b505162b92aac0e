"""The part of MCP that the gateway speaks, in every revision and without sessions.

The SDK's own server would cost more than the rest of a call, and would rebuild each result from
its models. Its checks of the 2026-07-28 envelope are used as they are.
"""

from functools import partial

from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY, SERVER_INFO_META_KEY
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from accounts.models.tokens import Token
from connections.client.session import CLIENT_INFO as IDENTITY
from core.stages import in_request_thread, in_stage
from gateway.abandoned_writes import current_delivery
from gateway.calls import Later, already
from gateway.endpoints import Endpoint
from gateway.json_rpc import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    JsonRpcError,
    Request,
)
from gateway.questions import (
    continue_request,
    listen_with_envelope,
    listen_with_handshake,
    session_headers,
)
from gateway.server_content import PARAMETERS, begin_capabilities, begin_relay
from gateway.sets import endpoint_for
from tools.calls.results import Result

CAPABILITIES: Json = {"tools": {}}
# What a member may use can change with any share.
UNCACHED = {"cacheScope": "private", "ttlMs": 0}


def begin_request(
    token: Token, slug: str, request: Request, headers: dict[str, str]
) -> Later[Json]:
    """The rest of a request's first stage. What it returns gives the JSON-RPC result.

    Either may raise `JsonRpcError` or `NoSuchTool`.
    """
    endpoint = endpoint_for(token, slug)
    if _has_envelope(request, headers):
        return partial(_add_envelope, _begin_with_envelope(token, slug, endpoint, request, headers))
    listen_with_handshake(token, current_delivery.get(), headers)
    return _begin_with_handshake(token, endpoint, request)


def _has_envelope(request: Request, headers: dict[str, str]) -> bool:
    if version := headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER):
        return version not in HANDSHAKE_PROTOCOL_VERSIONS
    meta = request.params.get("_meta")
    return isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta


def _begin_with_handshake(token: Token, endpoint: Endpoint, request: Request) -> Later[Json]:
    """Up to 2025-11-25. Nothing is remembered of the handshake, so it may be left out."""
    match request.method:
        case "tools/call":
            return _begin_call(endpoint, request.params)
        case "tools/list":
            return partial(in_request_thread, lambda: {"tools": endpoint.definitions()})
        case "initialize":
            offered = request.params.get("protocolVersion")
            is_known = offered in HANDSHAKE_PROTOCOL_VERSIONS
            agreed = offered if is_known else LATEST_HANDSHAKE_VERSION
            greeting = {"protocolVersion": agreed, "serverInfo": IDENTITY}
            session = session_headers(request.params.get("capabilities"))
            current_delivery.get().channel.headers |= session
            return _begin_greeting(token, endpoint, greeting)
        case "ping":
            return already({})
        case method if method in PARAMETERS and (server := endpoint.mcp_server()):
            return begin_relay(token.member, server, request, is_modern=False)
    raise _no_such_method(request, 200)


def _begin_with_envelope(
    token: Token, slug: str, endpoint: Endpoint, request: Request, headers: dict[str, str]
) -> Later[Json]:
    """From 2026-07-28: each request states its revision, and repeats its routing in headers."""
    message = {"method": request.method, "params": request.params}
    _raise_if_rejected(inbound.classify_inbound_request(message, headers=headers))
    if request.params.get("requestState") is not None:
        return continue_request(token, request, slug)
    listen_with_envelope(token, current_delivery.get(), request, slug)
    match request.method:
        case "tools/call":
            return _begin_call(endpoint, request.params, headers)
        case "tools/list":
            return partial(in_request_thread, lambda: {"tools": endpoint.definitions(), **UNCACHED})
        case "server/discover":
            versions = {"supportedVersions": MODERN_PROTOCOL_VERSIONS}
            return _begin_greeting(token, endpoint, versions | UNCACHED)
        case method if method in PARAMETERS and (server := endpoint.mcp_server()):
            relay = begin_relay(token.member, server, request, is_modern=True)
            is_cacheable = method.endswith(("/list", "/read"))
            return partial(_uncached, relay) if is_cacheable else relay
    raise _no_such_method(request, 404)


async def _add_envelope(finish: Later[Json]) -> Json:
    result = await finish()
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    return {"resultType": "complete"} | result | {"_meta": meta | {SERVER_INFO_META_KEY: IDENTITY}}


async def _uncached(finish: Later[Json]) -> Json:
    return await finish() | UNCACHED


def _begin_greeting(token: Token, endpoint: Endpoint, greeting: Json) -> Later[Json]:
    passed_on = begin_capabilities(token.member, endpoint.mcp_server())

    async def greet() -> Json:
        instructions = await in_stage(endpoint.instructions)
        capabilities = CAPABILITIES | await passed_on()
        return greeting | {"capabilities": capabilities, "instructions": instructions}

    return greet


def _begin_call(
    endpoint: Endpoint, params: Json, mirrored_in: dict[str, str] | None = None
) -> Later[Json]:
    name, arguments = params.get("name"), params.get("arguments")
    if not (isinstance(name, str) and isinstance(arguments, dict | None)):
        raise JsonRpcError(
            INVALID_PARAMS, 'tools/call takes a "name", and "arguments" as an object.'
        )
    offer = endpoint.find(name)
    if mirrored_in:
        schema = offer.input_schema
        _raise_if_rejected(inbound.validate_mcp_param_headers(schema, arguments or {}, mirrored_in))
    return partial(_as_wire, offer.begin(arguments or {}, params.get("PCID")))


async def _as_wire(finish: Later[Result]) -> Json:
    return (await finish()).wire


def _raise_if_rejected(verdict: object) -> None:
    if isinstance(verdict, inbound.InboundLadderRejection):
        status = inbound.ERROR_CODE_HTTP_STATUS[verdict.code]
        raise JsonRpcError(verdict.code, verdict.message, status, data=verdict.data)


def _no_such_method(request: Request, status: int) -> JsonRpcError:
    message = f'There is no method "{request.method[:100]}" here. Use tools/list and tools/call.'
    return JsonRpcError(METHOD_NOT_FOUND, message, status)
