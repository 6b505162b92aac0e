"""What the three transports share.

They are ours because the SDK's cannot tell whether a failed call was sent, and re-encode
every result through its models, which drops content that they do not know.
"""

import abc
import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import mcp_types

from connections.client.endpoint import Endpoint, ErrorReply, Json, SessionLost, UpstreamError
from connections.client.exchange import DECLINE, ELICIT, Exchange, describe_question

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_BACKGROUND_TASKS = 1000
# For this long, a question that names no request may be of one that was cancelled.
ABANDONED_SECONDS = 300
NOTIFY_SECONDS = 2

# The server turned the request down before any tool saw it.
NEVER_RAN_CODES = (
    mcp_types.PARSE_ERROR,
    mcp_types.INVALID_REQUEST,
    mcp_types.METHOD_NOT_FOUND,
    mcp_types.INVALID_PARAMS,
    mcp_types.HEADER_MISMATCH,
    mcp_types.UNSUPPORTED_PROTOCOL_VERSION,
)


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()


def decode(text: str | bytes) -> Json:
    """The JSON-RPC message in `text`, or an empty one."""
    try:
        message = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def is_reply(message: Json) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def error_from_reply(endpoint: Endpoint, error: Json, status: int = 200) -> ErrorReply:
    code, said = error.get("code"), endpoint.quote(str(error.get("message")))
    match error:
        case {
            "code": mcp_types.URL_ELICITATION_REQUIRED,
            "data": {"elicitations": [dict(first), *_]},
        }:
            said += f" A person must first follow its link: {describe_question(endpoint, first)}"
        case {"data": {"requiredCapabilities": {"elicitation": _}}}:
            said += " It has a question, and nobody is there to answer."
    return ErrorReply(
        f"{endpoint.name} answered with an error: {said}",
        maybe_ran=code not in NEVER_RAN_CODES and not 400 <= status < 500,
        status=status,
        code=code,
    )


class Transport(abc.ABC):
    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        self.endpoint = endpoint
        self.tools_changed = tools_changed
        self.alive = True
        self.version = ""
        # The requests under way that may bring progress or questions, by id.
        self.exchanges_by_id: dict[int, Exchange] = {}
        # When each person last left a request unfinished. The server may still be working on it.
        self.abandoned_at: dict[str, float] = {}
        self._readers: set[asyncio.Task[None]] = set()
        self._posts: set[asyncio.Task[None]] = set()

    @abc.abstractmethod
    async def request(self, message: Json, headers: Mapping[str, str]) -> Json:
        """Send a request and return the reply to it."""

    @abc.abstractmethod
    async def send(self, message: Json) -> None:
        """Send a message that has no reply."""

    def cancel(self, request_id: int) -> None:
        self.post({"method": "notifications/cancelled", "params": {"requestId": request_id}})

    def post(self, message: Json) -> None:
        """Send in the background, if the server will take it."""

        async def send() -> None:
            with contextlib.suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(NOTIFY_SECONDS):
                    await self.send(message)

        if self.alive and len(self._posts) < MAX_BACKGROUND_TASKS:
            task = asyncio.create_task(send())
            self._posts.add(task)
            task.add_done_callback(self._posts.discard)

    def keep_running(self, reader: Coroutine[Any, Any, None]) -> None:
        self._readers.add(asyncio.create_task(reader))

    def handle(self, message: Json, request_id: int | None = None) -> None:
        """Act on a server's own message. `request_id` is of the request on whose stream it came."""
        method, params = message.get("method"), message.get("params")
        params = params if isinstance(params, dict) else {}
        if method == "notifications/tools/list_changed":
            self.tools_changed()
        elif method == "notifications/progress":
            token = params.get("progressToken")
            if isinstance(token, int) and (exchange := self.exchanges_by_id.get(token)):
                exchange.report_progress(params)
        elif method == "notifications/cancelled":
            for exchange in self.exchanges_by_id.values():
                exchange.withdraw(params.get("requestId"))
        elif method == ELICIT and "id" in message:
            self._pass_on_question(message["id"], params, request_id)
        elif method == "ping" and "id" in message:
            self.post({"id": message["id"], "result": {}})
        elif method and "id" in message:
            error = {"code": mcp_types.METHOD_NOT_FOUND, "message": "Method not found"}
            self.post({"id": message["id"], "error": error})

    def _pass_on_question(self, question_id: Any, question: Json, request_id: int | None) -> None:
        askers = [each for key, each in self.exchanges_by_id.items() if request_id in (key, None)]
        if len(askers) == 1 and (request_id is not None or not self._may_be_anothers(askers[0])):
            askers[0].answer_later(question_id, question, self.post)
            return
        # Several people may share a session, and none may see what was meant for another.
        self.post({"id": question_id, "result": DECLINE})
        for exchange in askers:
            exchange.note_unplaced_question()

    def _may_be_anothers(self, exchange: Exchange) -> bool:
        since, person = time.monotonic() - ABANDONED_SECONDS, exchange.listener.person
        return any(at > since and who != person for who, at in self.abandoned_at.items())

    async def close(self) -> None:
        # Cancellations still have to reach the server.
        await asyncio.gather(*self._posts)
        self.alive = False
        for reader in self._readers:
            reader.cancel()
        await asyncio.gather(*self._readers, return_exceptions=True)


class StreamTransport(Transport):
    """A transport whose replies all arrive on one stream, in any order."""

    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        super().__init__(endpoint, tools_changed)
        self._waiting: dict[int, asyncio.Queue[Json | UpstreamError]] = {}

    async def request(self, message: Json, headers: Mapping[str, str]) -> Json:
        if not self.alive:
            raise SessionLost(self.endpoint)
        inbox = self._waiting[message["id"]] = asyncio.Queue()
        try:
            await self.send(message)
            reply = await inbox.get()
        finally:
            del self._waiting[message["id"]]
        if isinstance(reply, UpstreamError):
            raise reply
        return reply

    def receive(self, message: Json) -> None:
        if not is_reply(message):
            self.handle(message)
        elif isinstance(message.get("id"), int) and (inbox := self._waiting.get(message["id"])):
            inbox.put_nowait(message)

    def stream_ended(self, reason: str) -> None:
        self.alive = False
        for inbox in self._waiting.values():
            inbox.put_nowait(UpstreamError(f"{self.endpoint.name} {reason}", maybe_ran=True))
