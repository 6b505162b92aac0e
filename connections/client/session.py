"""One conversation with a server: agree on a protocol revision, list its tools, call them."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

import mcp_types
from mcp.shared.inbound import (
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

from connections.client.endpoint import Endpoint, ErrorReply, Json, SessionLost, UpstreamError
from connections.client.http_transports import Sse, StreamableHttp
from connections.client.stdio import Stdio
from connections.client.transport import Transport, error_from_reply

PROBE_SECONDS = 10
MAX_CALL_ROUNDS = 10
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
        self._ids = itertools.count(1)
        # For each tool, the arguments that its schema wants mirrored in HTTP headers.
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}

    @property
    def modern(self) -> bool:
        return self.transport.version == LATEST_MODERN_VERSION

    async def open(self) -> None:
        greeting = await (self._open_process() if self.endpoint.command else self._open_url())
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

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Json:
        try:
            result = await self._call(name, dict(arguments), {})
        except ErrorReply as error:
            if error.code != mcp_types.HEADER_MISMATCH:
                raise
            await self.list_tools()
            result = await self._call(name, dict(arguments), {})
        for _ in range(MAX_CALL_ROUNDS):
            if result.pop("resultType", None) != "input_required":
                return self._checked(result)
            if not (continuation := _decline_questions(result)):
                break
            try:
                result = await self._call(name, dict(arguments), continuation)
            except UpstreamError as error:
                raise UpstreamError(str(error), maybe_ran=True) from None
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
        offer = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": {}}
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

    async def _call(self, name: str, arguments: Json, continuation: Json) -> Json:
        headers = {}
        if self.modern:
            headers = mcp_param_headers(self._mirrored.get(name, {}), arguments)
            headers["mcp-name"] = encode_header_value(name)
        params = {"name": name, "arguments": arguments, **continuation}
        return await self._request("tools/call", params, headers)

    async def _request(
        self, method: str, params: Json, headers: dict[str, str] | None = None
    ) -> Json:
        headers = headers or {}
        if self.modern:
            params = params | {"_meta": ENVELOPE}
            headers["mcp-method"] = method
        request_id = next(self._ids)
        try:
            reply = await self.transport.request(
                {"id": request_id, "method": method, "params": params}, headers
            )
        except asyncio.CancelledError:
            if method.startswith("tools/"):
                self.transport.cancel(request_id)
            raise
        match reply:
            case {"error": dict(error)}:
                raise error_from_reply(self.endpoint, error)
            case {"result": dict(result)}:
                return result
        raise self._malformed()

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


def _decline_questions(result: Json) -> Json:
    """The parameters that continue a paused call with each question declined, or {} if none."""
    continuation = {"requestState": result["requestState"]} if "requestState" in result else {}
    questions = result.get("inputRequests")
    for key, question in questions.items() if isinstance(questions, dict) else ():
        if not (isinstance(question, dict) and question.get("method") == "elicitation/create"):
            return {}
        continuation.setdefault("inputResponses", {})[key] = {"action": "decline"}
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
