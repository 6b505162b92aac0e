"""A real MCP server on loopback, built on the SDK, that records what it is asked.

    with Upstream(keys={"builder-key": "builder"}) as upstream:
        ...  # point a server at upstream.url, then look at upstream.calls

It starts in a few milliseconds; `reset()` lets tests share one.
"""

import asyncio
import contextlib
import inspect
import json
import socket
import threading
from dataclasses import dataclass, field

import mcp_types as types
import uvicorn
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

PATIENCE_SECONDS = 30
PIXEL_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
DESTRUCTIVE = {"destructiveHint": True}
READ_ONLY = {"readOnlyHint": True}
ADDITIVE = {"destructiveHint": False}


@dataclass
class Call:
    tool: str
    arguments: dict
    credential: str | None  # the key as it arrived, in Authorization: Bearer or X-API-Key
    account: str  # the name that `keys` gives that key, or "anonymous"
    headers: dict = field(repr=False)
    cancelled: bool = False
    context: object = field(default=None, repr=False)  # these two are the SDK's
    params: object = field(default=None, repr=False)


def taking(**properties):
    """The schema of required arguments, as in taking(text="string")."""
    described = {name: {"type": kind} for name, kind in properties.items()}
    return {"type": "object", "properties": described, "required": list(properties)}


class _Server(Server):
    def create_initialization_options(self, *_, **__):
        return super().create_initialization_options(NotificationOptions(tools_changed=True))


class Upstream:
    """By default it speaks every revision, without sessions.

    `stateful` and `sse` make it a server from before 2026-07-28, with sessions, on Streamable
    HTTP or on the older SSE transport. `keys` may be changed while it runs.
    `authorization_server` is the issuer that it names to OAuth clients.
    """

    streams = False  # whether it answers with events even without sessions

    def __init__(
        self, keys=None, *, page_size=None, stateful=False, sse=False, authorization_server=None
    ):
        self.keys = keys
        self.authorization_server = authorization_server
        self.missing_scope = None  # when set, calls are refused for the lack of it
        self.page_size = page_size
        self.stateful = stateful
        self.sse = sse
        self._changed = threading.Condition()
        self._bus = InMemorySubscriptionBus()
        self._sessions = []
        self._loop = None
        self._released = asyncio.Event()
        self.reset()

    def more_handlers(self):
        return {}

    def reset(self):
        """Forget the calls, end held ones, and go back to the default tools."""
        self.release()
        self._released = asyncio.Event()
        self.calls = []
        self.turn_away = []  # (status, headers) with which the next calls are answered, unseen
        self.tools = {}
        for name, description, schema, annotations, handler in [
            ("whoami", "Name the account in use.", None, READ_ONLY, lambda call: call.account),
            ("echo", "Repeat the text.", taking(text="string"), READ_ONLY, _echo),
            ("create_lead", "Create a sales lead.", taking(company="string"), ADDITIVE, _lead),
            ("delete_contact", "Delete a contact.", taking(id="string"), DESTRUCTIVE, _delete),
            ("big", "Return many characters.", taking(size="integer"), READ_ONLY, _big),
            ("image", "Return a picture.", None, READ_ONLY, _image),
            ("fail", "Always report an error.", None, READ_ONLY, _fail),
            ("hold", "Wait until released.", None, ADDITIVE, self._hold),
        ]:
            self._define(name, description, schema, annotations, handler)

    def add_tool(self, name, *, schema=None, annotations=ADDITIVE, handler=None, description=""):
        """`handler(call)`, plain or async, returns text, a dict of data or a CallToolResult.

        Without one, the tool answers with its name and arguments. With `annotations=None` it has
        no hints, and so asks for approval.
        """
        self._define(name, description, schema, annotations, handler or _describe)
        self._run(self._announce_change)

    def remove_tool(self, name):
        del self.tools[name]
        self._run(self._announce_change)

    def listing(self):
        """The tools as a client reads them from tools/list."""
        tools = (types.Tool.model_validate(definition) for definition, _ in self.tools.values())
        return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]

    def wait_until_held(self, count=1):
        """Block until `hold` has been called `count` times."""
        self.wait_until(lambda: sum(call.tool == "hold" for call in self.calls) >= count)

    def wait_until_cancelled(self):
        self.wait_until(lambda: any(call.cancelled for call in self.calls))

    def wait_until(self, condition):
        """Block until `condition()` holds. It is checked whenever a call starts or ends."""
        with self._changed:
            assert self._changed.wait_for(condition, PATIENCE_SECONDS), self.calls

    def release(self):
        """Let `hold` answer, now and until the next reset."""
        if self._loop:
            self._loop.call_soon_threadsafe(self._released.set)

    def restart(self):
        """Forget every session and keep the address, as a restarted server does."""
        self._run(self._stop_sessions)
        self._run(self._start_sessions)

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if self.sse else 'mcp'}"
        started = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, started)), daemon=True
        )
        self._thread.start()
        assert started.wait(PATIENCE_SECONDS)
        return self

    def __exit__(self, *_):
        loop, self._loop = self._loop, None
        if loop:
            loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join(PATIENCE_SECONDS)

    async def _serve(self, listener, started):
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
        )
        config.load()
        web = uvicorn.Server(config)
        web.lifespan = config.lifespan_class(config)
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        await self._start_sessions()
        await web.startup([listener])
        started.set()
        await self._stopping.wait()
        # uvicorn's own shutdown sleeps, and waits for event streams that never end.
        web.servers[0].close()
        for connection in list(web.server_state.connections):
            connection.transport.abort()
        await self._stop_sessions()
        if web.server_state.tasks:
            await asyncio.wait(web.server_state.tasks, timeout=1)

    async def _start_sessions(self):
        self._mcp = _Server(
            "upstream",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=ListenHandler(self._bus),
            get_tool_input_schema=lambda name: self.tools.get(name, [{}])[0].get("inputSchema"),
            **self.more_handlers(),
        )
        self._sse = SseServerTransport("/messages")
        self._manager = StreamableHTTPSessionManager(
            self._mcp,
            stateless=not self.stateful,
            json_response=not (self.stateful or self.streams),
            json_cancel_on_disconnect=not (self.stateful or self.streams),
        )
        running = asyncio.Event()

        async def manage():
            async with self._manager.run():
                running.set()
                await asyncio.Event().wait()

        self._managing = asyncio.create_task(manage())
        await running.wait()

    async def _stop_sessions(self):
        self._sessions.clear()
        self._managing.cancel()
        await asyncio.wait([self._managing])

    async def _app(self, scope, receive, send):
        headers = Headers(scope=scope)
        if self.authorization_server and scope["path"] == RESOURCE_METADATA:
            metadata = {"resource": self.url, "authorization_servers": [self.authorization_server]}
            await JSONResponse(metadata | {"scopes_supported": ["crm"]})(scope, receive, send)
        elif self.keys is not None and _credential(headers) not in self.keys:
            await Response(status_code=401)(scope, receive, send)
        elif self.turn_away and headers.get("mcp-method") == "tools/call":
            await Response("", *self.turn_away.pop(0))(scope, receive, send)
        elif self.missing_scope and headers.get("mcp-method") == "tools/call":
            challenge = f'Bearer error="insufficient_scope", scope="{self.missing_scope}"'
            await Response("", 403, {"WWW-Authenticate": challenge})(scope, receive, send)
        elif self.sse and scope["method"] == "GET":
            async with self._sse.connect_sse(scope, receive, send) as streams:
                await self._mcp.run(*streams, self._mcp.create_initialization_options())
        elif self.sse and scope["path"] == "/messages":
            await self._sse.handle_post_message(scope, receive, send)
        elif self.sse:
            await Response(status_code=405)(scope, receive, send)
        elif self.stateful and "mcp-method" in headers:
            await Response(status_code=400)(scope, receive, send)
        else:
            await self._manager.handle_request(scope, receive, send)

    async def _list_tools(self, context, params):
        if self.stateful or self.sse:
            self._sessions.append(context.session)
        tools = [definition for definition, _ in list(self.tools.values())]
        start = int(params.cursor) if params and params.cursor else 0
        end = start + (self.page_size or len(tools))
        page = {"tools": tools[start:end], "nextCursor": str(end) if end < len(tools) else None}
        return types.ListToolsResult.model_validate(page)

    async def _call_tool(self, context, params):
        headers = context.request.headers
        key = _credential(headers)
        account = (self.keys or {}).get(key, "anonymous")
        call = Call(params.name, params.arguments or {}, key, account, dict(headers))
        call.context, call.params = context, params
        tool = self.tools.get(call.tool)
        with self._changed:
            self.calls.append(call)
            self._changed.notify_all()
        try:
            answer = tool[1](call) if tool else _text(f"Unknown tool: {call.tool}", is_error=True)
            return _as_result(await answer if inspect.isawaitable(answer) else answer)
        except asyncio.CancelledError:
            call.cancelled = True
            raise
        finally:
            with self._changed:
                self._changed.notify_all()

    async def _hold(self, call):
        await self._released.wait()
        return "released"

    async def _announce_change(self):
        await self._bus.publish(ToolsListChanged())
        for session in self._sessions:
            with contextlib.suppress(Exception):  # its client may have left
                await session.send_tool_list_changed()

    def _define(self, name, description, schema, annotations, handler):
        definition = {"name": name, "description": description, "annotations": annotations}
        self.tools[name] = definition | {"inputSchema": schema or {"type": "object"}}, handler

    def _run(self, work):
        if self._loop:
            asyncio.run_coroutine_threadsafe(work(), self._loop).result(PATIENCE_SECONDS)


def _credential(headers):
    return headers.get("authorization", "").removeprefix("Bearer ") or headers.get("x-api-key")


def _text(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


def _as_result(answer):
    if isinstance(answer, dict):
        return _text(json.dumps(answer), structured_content=answer)
    return _text(answer) if isinstance(answer, str) else answer


def _describe(call):
    return {"tool": call.tool, "arguments": call.arguments}


def _echo(call):
    return call.arguments["text"]


def _lead(call):
    return f"Created a lead for {call.arguments['company']}"


def _delete(call):
    return f"Deleted contact {call.arguments['id']}"


def _big(call):
    return "x" * call.arguments["size"]


def _image(call):
    return types.CallToolResult(content=[types.ImageContent(data=PIXEL_PNG, mime_type="image/png")])


def _fail(call):
    return _text("The tool failed on purpose.", is_error=True)
