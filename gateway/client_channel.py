"""What is sent to a caller before its request has ended: progress, questions, an early reply."""

import json
from collections import deque
from collections.abc import Callable

from gateway.json_rpc import Json, Reply

# Progress must rise with each notification, so one that brings no news rises by this.
SMALLEST_STEP = 1e-6
# Further progress is left out while a slow client has this many messages to read.
BACKLOG = 100


class ClientChannel:
    """The request writes on the outbound loop, and the web server reads on its own."""

    def __init__(self, takes_events: bool = False) -> None:
        self.takes_events = takes_events
        self.progress_token: str | int | None = None
        # Sent if the response has not begun.
        self.headers: dict[str, str] = {}
        # Ends the response, while the request's work goes on.
        self.early_reply: Reply | None = None
        self.wake: Callable[[], object] = lambda: None
        self._waiting: deque[Json] = deque()
        self._progress: Json = {}

    @property
    def has_news(self) -> bool:
        return bool(self._waiting)

    def send(self, message: Json) -> None:
        self._waiting.append(message)
        self.wake()

    def report_progress(self, params: Json) -> None:
        if self.progress_token is not None and len(self._waiting) < BACKLOG:
            self.send({"method": "notifications/progress", "params": params})

    def reply_early(self, reply: Reply) -> None:
        self.early_reply = reply
        self.wake()

    def take_bytes(self) -> bytes:
        """The waiting messages, or else a sign of life."""
        if not self.takes_events:
            return b"\n"  # JSON may begin with white space
        if not self._waiting and self.progress_token is None:
            return b": working\n\n"
        # Some clients wait on only while they hear of progress.
        messages = [self._waiting.popleft() for _ in range(len(self._waiting))] or [
            {"method": "notifications/progress", "params": self._progress or {"progress": 0}}
        ]
        return b"".join(as_event(json.dumps(self._complete(each)).encode()) for each in messages)

    def _complete(self, message: Json) -> Json:
        if message["method"] == "notifications/progress":
            told = message["params"] | {"progressToken": self.progress_token}
            if self._progress and told["progress"] <= (last := self._progress["progress"]):
                told["progress"] = last + max(SMALLEST_STEP, abs(last) * 1e-15)
            self._progress = told
            message = message | {"params": told}
        return {"jsonrpc": "2.0", **message}


def as_event(message: bytes) -> bytes:
    return b"event: message\ndata: " + message + b"\n\n"
