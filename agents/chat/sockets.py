import time
from collections.abc import Sequence
from typing import Any

from django.urls import path

from accounts.sockets import MemberConsumer
from agents.chat.feed import ConversationFeed
from approvals.emails import mark_watching
from runs.display.feed import Feed, RunFeed
from runs.timeline import LiveText

MIN_SECONDS_BETWEEN_MARKS = 5


class FeedConsumer(MemberConsumer):
    """Sends a feed's changes. A visible page pings with "watching", and is always answered."""

    feed: Feed
    _is_first = True
    _pieces: Sequence[LiveText] = ()
    _was_pinged = False
    _is_watching = False
    _marked: tuple[list[str], float] = ([], 0)

    async def receive(self, text_data: str | None = None, *_: Any, **__: Any) -> None:
        if text_data == "watching" and self._refreshing:
            self._was_pinged = True
            self.hear()

    async def pass_on(self, news: list[Any]) -> bool:
        self._pieces = [LiveText(*each) for each in news]
        message = self.feed.live_message(self._pieces)
        if message and message["patches"]:
            await self.send_json(message)
        return message is not None

    async def refresh(self) -> None:
        # Taken here, since `read` runs in another thread than `receive`.
        self._is_watching, self._was_pinged = self._was_pinged, False
        await super().refresh()

    def read(self) -> dict[str, Any] | None:
        news = self.feed.next_message(self._pieces)
        jobs, now = self.feed.watched_jobs(), time.monotonic()
        is_due = jobs != self._marked[0] or now - self._marked[1] > MIN_SECONDS_BETWEEN_MARKS
        if self._is_watching and jobs and is_due:
            mark_watching(self.member, jobs)
            self._marked = jobs, now
        is_first, self._is_first = self._is_first, False
        return news if news["patches"] or self._is_watching or is_first else None


class ConversationConsumer(FeedConsumer):
    def open(self, **route: Any) -> str:
        self.feed = ConversationFeed(self.viewers, route["pk"], route["start"])
        return self.feed.group


class RunConsumer(FeedConsumer):
    def open(self, **route: Any) -> str:
        self.feed = RunFeed(self.viewers, route["pk"])
        return self.feed.group


_conversation: Any = ConversationConsumer.as_asgi()
_run: Any = RunConsumer.as_asgi()

socket_routes: list[Any] = [
    path("ws/chat/<uuid:pk>/<int:start>/", _conversation),
    path("ws/runs/<uuid:pk>/", _run),
]
