"""One conversation with a server: agree on a protocol revision, list its tools, call them."""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import Callable, Collection, Mapping
from importlib import metadata
from typing import Any

import mcp_types
from mcp.shared.inbound import (
    NAME_BEARING_METHODS,
    encode_header_value,
    find_invalid_x_mcp_header,
    mcp_param_headers,
    x_mcp_header_map,
)
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
)

from connections.client.endpoint import (
    REMARK,
    Endpoint,
    ErrorReply,
    Json,
    SessionLost,
    UpstreamError,
)
from connections.client.exchange import ELICIT, MAX_CALL_ROUNDS, MODES, Exchange
from connections.client.http_transports import Sse, StreamableHttp
from connections.client.stdio import Stdio
from connections.client.transport import Transport, error_from_reply

PROBE_SECONDS = 10
RELISTEN_SECONDS = (1, 5, 30)

CLIENT_INFO = {"name": "pinkfish", "title": "Pinkfish", "version": "0"}
with contextlib.suppress(metadata.PackageNotFoundError):
    CLIENT_INFO["version"] = metadata.version("pinkfish-agents")

# From 2026-07-28 there is no handshake, and every request carries this instead.
ENVELOPE = {
    mcp_types.PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
    mcp_types.CLIENT_INFO_META_KEY: CLIENT_INFO,
    mcp_types.CLIENT_CAPABILITIES_META_KEY: {},
}


class Session:
    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        self.endpoint = endpoint
        self.transport: Transport = Stdio(endpoint, tools_changed)
        self.capabilities: Json = {}
        self._ids = itertools.count(1)
        # For each tool, the arguments that its schema wants mirrored in HTTP headers.
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}

    @property
    def modern(self) -> bool:
        return self.transport.version == LATEST_MODERN_VERSION

    async def open(self) -> None:
        greeting = await (self._open_process() if self.endpoint.command else self._open_url())
        if isinstance(declared := greeting.get("capabilities"), dict):
            self.capabilities = declared
        match greeting:
            case {"capabilities": {"tools": {"listChanged": True}}}:
                self.transport.keep_running(self._listen())
            case _ if not self.modern:
                # A server that asks us something there, even a ping, waits for the answer.
                self.transport.keep_running(self._listen())

    async def list_tools(self) -> list[Json]:
        listing = ToolListing(self.endpoint)
        params: Json | None = {}
        while params is not None:
            params = listing.add_page(await self._request("tools/list", params))
        tools = listing.tools
        if self.modern and self.endpoint.url:
            tools = [tool for tool in tools if not find_invalid_x_mcp_header(tool["inputSchema"])]
            self._mirrored = {tool["name"]: x_mcp_header_map(tool["inputSchema"]) for tool in tools}
        return tools

    async def call_tool(self, name: str, arguments: Mapping[str, Any], exchange: Exchange) -> Json:
        params = {"name": name, "arguments": dict(arguments)}
        try:
            result = await self.converse("tools/call", params, exchange)
        except ErrorReply as error:
            if error.code != mcp_types.HEADER_MISMATCH:
                raise
            await self.list_tools()
            result = await self.converse("tools/call", params, exchange)
        result = self._checked(result)
        for notice in exchange.notices:
            result["content"].append({"type": "text", "text": notice, "_meta": {REMARK: True}})
        return result

    async def converse(self, method: str, params: Json, exchange: Exchange) -> Json:
        """Make a request, and continue it with answers for as long as the server asks for some."""
        try:
            result = await self._request(method, params, exchange)
            for _ in range(MAX_CALL_ROUNDS):
                if result.pop("resultType", None) != "input_required":
                    return result
                if not (continuation := await _answer_questions(result, exchange)):
                    break
                try:
                    result = await self._request(method, params | continuation, exchange)
                except UpstreamError as error:
                    # Whatever it is, it must not have the request sent again from its start.
                    raise UpstreamError(str(error), maybe_ran=True) from None
        except UpstreamError as error:
            if exchange.notices:
                error.args = (" ".join([str(error), *exchange.notices]),)
            raise
        finally:
            await exchange.close()
        message = f"{self.endpoint.name} asked for input mid-call, which Pinkfish cannot give."
        raise UpstreamError(message, maybe_ran=True)

    async def _open_process(self) -> Json:
        assert isinstance(self.transport, Stdio)
        await self.transport.start()
        # The handshake goes first here: some older servers exit on a method they do not know.
        try:
            return await self._initialize()
        except ErrorReply:
            if greeting := await self._discover():
                return greeting
            raise

    async def _open_url(self) -> Json:
        tools_changed = self.transport.tools_changed
        self.transport = StreamableHttp(self.endpoint, tools_changed)
        try:
            return await self._discover() or await self._initialize()
        except ErrorReply as error:
            if error.status not in (400, 404, 405):
                raise
            self.transport = Sse(self.endpoint, tools_changed)
            try:
                await self.transport.start()
            except ErrorReply:
                raise error from None
        return await self._initialize()

    async def _discover(self) -> Json | None:
        self.transport.version = LATEST_MODERN_VERSION
        with contextlib.suppress(ErrorReply, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                try:
                    greeting = await self._request("server/discover", {})
                except ErrorReply as error:
                    # Amid a rolling upgrade, one node may refuse a revision that the next takes.
                    if error.code != mcp_types.UNSUPPORTED_PROTOCOL_VERSION:
                        raise
                    greeting = await self._request("server/discover", {})
            versions = greeting.get("supportedVersions")
            if isinstance(versions, list) and LATEST_MODERN_VERSION in versions:
                return greeting
        self.transport.version = ""
        return None

    async def _initialize(self) -> Json:
        offer = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": _offering(MODES)}
        greeting = await self._request("initialize", offer | {"clientInfo": CLIENT_INFO})
        if greeting.get("protocolVersion") not in HANDSHAKE_PROTOCOL_VERSIONS:
            message = f"{self.endpoint.name} speaks a revision of MCP that Pinkfish does not."
            raise UpstreamError(message, maybe_ran=False)
        self.transport.version = greeting["protocolVersion"]
        await self.transport.send({"method": "notifications/initialized"})
        return greeting

    async def _listen(self) -> None:
        """Keep open the stream on which the server speaks first."""
        for pause in itertools.chain(RELISTEN_SECONDS, itertools.repeat(RELISTEN_SECONDS[-1])):
            try:
                if self.modern:
                    wanted = {"notifications": {"toolsListChanged": True}}
                    await self._request("subscriptions/listen", wanted)
                elif isinstance(self.transport, StreamableHttp) and self.transport.session_id:
                    await self.transport.listen()
                else:
                    return
            except UpstreamError as error:
                if isinstance(error, ErrorReply | SessionLost):
                    return
            await asyncio.sleep(pause)

    async def _request(self, method: str, params: Json, exchange: Exchange | None = None) -> Json:
        request_id, transport = next(self._ids), self.transport
        headers = self._routing(method, params) if self.modern else {}
        meta: Json = ENVELOPE if self.modern else {}
        if exchange:
            transport.exchanges_by_id[request_id] = exchange
            if exchange.listener.progress:
                meta = meta | {"progressToken": request_id}
            if self.modern and (modes := exchange.listener.modes):
                meta = meta | {mcp_types.CLIENT_CAPABILITIES_META_KEY: _offering(modes)}
        params = params | {"_meta": meta} if meta else params
        try:
            reply = await transport.request(
                {"id": request_id, "method": method, "params": params}, headers
            )
        except asyncio.CancelledError:
            if exchange or method.startswith("tools/"):
                transport.cancel(request_id)
            if exchange:
                transport.abandoned_at[exchange.listener.person] = time.monotonic()
            raise
        finally:
            transport.exchanges_by_id.pop(request_id, None)
        match reply:
            case {"error": dict(error)}:
                raise error_from_reply(self.endpoint, error)
            case {"result": dict(result)}:
                return result
        raise self._malformed()

    def _routing(self, method: str, params: Json) -> dict[str, str]:
        headers = {}
        if method == "tools/call":
            mirrored = self._mirrored.get(params["name"], {})
            headers = mcp_param_headers(mirrored, params["arguments"])
        if name := NAME_BEARING_METHODS.get(method):
            headers["mcp-name"] = encode_header_value(params[name])
        return headers | {"mcp-method": method}

    def _checked(self, result: Json) -> Json:
        content = result["content"] = result.get("content") or []
        if not (isinstance(content, list) and all(map(_is_block, content))):
            raise self._malformed()
        # This stamp describes the hop that just ended, not the result.
        if isinstance(meta := result.get("_meta"), dict):
            meta.pop(mcp_types.SERVER_INFO_META_KEY, None)
            if not meta:
                del result["_meta"]
        return result

    def _malformed(self) -> ErrorReply:
        message = f"{self.endpoint.name} sent an answer that is not valid MCP."
        return ErrorReply(message, maybe_ran=True)


def _is_block(block: Any) -> bool:
    """Kinds of content that we do not know are passed on, but text must be text."""
    return isinstance(block, dict) and (
        block.get("type") != "text" or isinstance(block.get("text"), str)
    )


def _offering(modes: Collection[str]) -> Json:
    return {"elicitation": {mode: {} for mode in modes}}


async def _answer_questions(result: Json, exchange: Exchange) -> Json:
    """The parameters that continue a paused request, or {} if it wants what we cannot give."""
    continuation = {"requestState": result["requestState"]} if "requestState" in result else {}
    requests, questions = result.get("inputRequests"), {}
    for key, request in requests.items() if isinstance(requests, dict) else ():
        if not (isinstance(request, dict) and request.get("method") == ELICIT):
            return {}
        questions[key] = request["params"] if isinstance(request.get("params"), dict) else {}
    if questions:
        continuation["inputResponses"] = await exchange.answer(questions)
    return continuation


MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_LISTING_BYTES = 32 * 1024 * 1024

OPTIONAL_FIELDS = {"title": str, "description": str, "annotations": dict, "outputSchema": dict}


class ToolListing:
    """Gathers the pages of tools/list, within limits, keeping every tool that can be used."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._by_name: dict[str, Json] = {}
        self._cursors: set[str] = set()
        self._pages = 0
        self._bytes = 0

    @property
    def tools(self) -> list[Json]:
        return list(self._by_name.values())

    def add_page(self, page: Json) -> Json | None:
        """Returns the parameters that ask for the next page, if there is one."""
        # A partial list would read as tools having been removed, so these are errors.
        if not isinstance(page.get("tools"), list):
            raise UpstreamError(f"{self.endpoint.name} sent no list of tools.", maybe_ran=False)
        known = len(self._by_name)
        for tool in filter(None, map(_clean_tool, page["tools"])):
            self._by_name.setdefault(tool["name"], tool)
        self._pages += 1
        self._bytes += len(json.dumps(page))
        if (
            self._pages > MAX_PAGES
            or len(self._by_name) > MAX_TOOLS
            or self._bytes > MAX_LISTING_BYTES
        ):
            raise UpstreamError(
                f"{self.endpoint.name} lists more than the limit of {MAX_TOOLS:,} tools, "
                f"{MAX_PAGES:,} pages or {MAX_LISTING_BYTES:,} bytes.",
                maybe_ran=False,
            )
        cursor = page.get("nextCursor")
        # A server may name one cursor on every page. Once that brings no new tool, all are here.
        if not cursor or (repr(cursor) in self._cursors and len(self._by_name) == known):
            return None
        self._cursors.add(repr(cursor))
        return {"cursor": cursor}


def _clean_tool(tool: Any) -> Json | None:
    """The tool without its fields of the wrong type, or None if it cannot be called."""
    if not (isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]):
        return None
    schema = tool.get("inputSchema") or {"type": "object"}
    if not isinstance(schema, dict):
        return None
    kept = {
        key: value
        for key, value in tool.items()
        if isinstance(value, OPTIONAL_FIELDS.get(key, object))
    }
    return kept | {"inputSchema": schema}
