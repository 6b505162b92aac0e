"""The part of MCP that a tools server speaks, in every revision and without sessions.

The SDK's own server would cost more than the rest of a call, and would rebuild each result from
its models. Its checks of the 2026-07-28 envelope are used as they are.
"""

from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY, SERVER_INFO_META_KEY
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from accounts.models import Member
from connections.client.session import CLIENT_INFO as IDENTITY
from gateway.endpoints import Endpoint, NoSuchServer, NoSuchTool
from gateway.json_rpc import (
    HTTP_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    JsonRpcError,
    Reply,
    Request,
)
from gateway.own_tools import endpoint_at

CAPABILITIES: Json = {"tools": {}}
# What a member may use can change with any share.
UNCACHED = {"cacheScope": "private", "ttlMs": 0}


def serve(member: Member, slug: str, request: Request, headers: dict[str, str]) -> Reply:
    if request.id is None:
        return Reply(202)
    endpoint = endpoint_at(member, slug)
    try:
        if _has_envelope(request, headers):
            return request.reply(_serve_with_envelope(endpoint, request, headers))
        return request.reply(_serve_with_handshake(endpoint, request))
    except NoSuchServer as error:
        raise JsonRpcError(HTTP_ERROR, str(error), 404) from None
    except NoSuchTool as error:
        raise JsonRpcError(INVALID_PARAMS, str(error)) from None


def _has_envelope(request: Request, headers: dict[str, str]) -> bool:
    if version := headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER):
        return version not in HANDSHAKE_PROTOCOL_VERSIONS
    meta = request.params.get("_meta")
    return isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta


def _serve_with_handshake(endpoint: Endpoint, request: Request) -> Json:
    """Up to 2025-11-25. Nothing is remembered of the handshake, so it may be left out."""
    match request.method:
        case "tools/call":
            return _call(endpoint, request.params)
        case "tools/list":
            return {"tools": endpoint.definitions()}
        case "initialize":
            offered = request.params.get("protocolVersion")
            is_known = offered in HANDSHAKE_PROTOCOL_VERSIONS
            agreed = offered if is_known else LATEST_HANDSHAKE_VERSION
            return {
                "protocolVersion": agreed,
                "serverInfo": IDENTITY,
                **_server_description(endpoint),
            }
        case "ping":
            return {}
    raise _no_such_method(request, 200)


def _serve_with_envelope(endpoint: Endpoint, request: Request, headers: dict[str, str]) -> Json:
    """From 2026-07-28: each request states its revision, and repeats its routing in headers."""
    message = {"method": request.method, "params": request.params}
    _raise_if_rejected(inbound.classify_inbound_request(message, headers=headers))
    match request.method:
        case "tools/call":
            result = _call(endpoint, request.params, headers)
        case "tools/list":
            result = {"tools": endpoint.definitions(), **UNCACHED}
        case "server/discover":
            versions = {"supportedVersions": MODERN_PROTOCOL_VERSIONS}
            result = versions | _server_description(endpoint) | UNCACHED
        case _:
            raise _no_such_method(request, 404)
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    return result | {"resultType": "complete", "_meta": meta | {SERVER_INFO_META_KEY: IDENTITY}}


def _server_description(endpoint: Endpoint) -> Json:
    return {"capabilities": CAPABILITIES, "instructions": endpoint.instructions()}


def _call(endpoint: Endpoint, params: Json, mirrored_in: dict[str, str] | None = None) -> Json:
    name, arguments = params.get("name"), params.get("arguments")
    if not (isinstance(name, str) and isinstance(arguments, dict | None)):
        raise JsonRpcError(
            INVALID_PARAMS, 'tools/call takes a "name", and "arguments" as an object.'
        )
    offer = endpoint.find(name)
    if mirrored_in:
        schema = offer.input_schema
        _raise_if_rejected(inbound.validate_mcp_param_headers(schema, arguments or {}, mirrored_in))
    return offer.call(arguments or {}, params.get("PCID")).wire


def _raise_if_rejected(verdict: object) -> None:
    if isinstance(verdict, inbound.InboundLadderRejection):
        status = inbound.ERROR_CODE_HTTP_STATUS[verdict.code]
        raise JsonRpcError(verdict.code, verdict.message, status, data=verdict.data)


def _no_such_method(request: Request, status: int) -> JsonRpcError:
    message = f'There is no method "{request.method[:100]}" here. Use tools/list and tools/call.'
    return JsonRpcError(METHOD_NOT_FOUND, message, status)
