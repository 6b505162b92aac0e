"""Telling open pages that something changed, and passing them what is too fleeting to store.

Within one process an update is handed over. Between processes, updates travel in batches over one
group of the channel layer. Either way an update may be lost, and the database is the truth.
"""

import asyncio
import json
import logging
import threading
from contextlib import suppress
from typing import Any

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from channels.layers import get_channel_layer
from django.db import transaction

from core.event_loop import run_on_loop
from core.turn_taking import pool

logger = logging.getLogger(__name__)

# A lost notification delays a page by this much at most. Its access is read at least as often.
POLL_SECONDS = 5
# With hundreds of pages open, that would be much of the process's work, so it is up to 15 seconds.
PAGES_FOR_EACH_PAUSE, LONGEST_POLL_FACTOR = 100, 3
# While this many jobs wait for a thread, a page gathers changes for a moment before it reads them.
CROWDED, CROWDED_SECONDS = 8, 0.25
LAYER_GROUP = "pages"

# A group, a subject and news of it. With no subject, it says that the database has changed.
Update = tuple[str, str, Any]

_followers: dict[str, tuple["LiveConsumer", ...]] = {}
_pages: set["LiveConsumer"] = set()
_lock = threading.Lock()


def notify_pages(group: str) -> None:
    """Tell the pages that follow `group` to look again, once this transaction commits."""
    transaction.on_commit(lambda: publish(group))


def publish(group: str, subject: str = "", news: Any = None) -> None:
    """Pass JSON to the group's pages, from any thread. It replaces earlier news of `subject`."""
    if get_channel_layer():
        _relay.send((group, subject, news))
    else:
        _hand_out(group, subject, news)


def _hand_out(group: str, subject: str = "", news: Any = None) -> None:
    for follower in _followers.get(group, ()):
        follower.hear(subject, news)


class _Relay:
    """This process's link to the others. It works on the outbound loop."""

    def __init__(self) -> None:
        self._unsent: dict[tuple[str, str], Update] = {}
        self._is_sending = False
        self._listening: object = None

    def send(self, update: Update) -> None:
        with _lock:
            self._unsent[update[:2]] = update
            was_sending, self._is_sending = self._is_sending, True
        if not was_sending:
            run_on_loop(self._send_all())

    async def _send_all(self) -> None:
        layer: Any = get_channel_layer()
        while batch := self._take_unsent():
            try:
                await layer.group_send(LAYER_GROUP, {"type": "batch", "json": json.dumps(batch)})
            except Exception as error:
                logger.warning("A live update was not sent: %s", error)

    def _take_unsent(self) -> list[Update]:
        with _lock:
            batch, self._unsent = list(self._unsent.values()), {}
            self._is_sending = bool(batch)
        return batch

    def start_listening(self) -> None:
        with _lock:
            self._listening = self._listening or run_on_loop(self._listen())

    async def _listen(self) -> None:
        layer: Any = get_channel_layer()
        while True:
            try:
                channel = await layer.new_channel()
                await layer.group_add(LAYER_GROUP, channel)
                break
            except Exception as error:
                logger.warning("Live updates cannot be received: %s", error)
                await asyncio.sleep(POLL_SECONDS)
        for group in list(_followers):
            _hand_out(group)  # for what they have missed until now
        while True:
            for update in json.loads((await layer.receive(channel))["json"]):
                _hand_out(*update)


_relay = _Relay()


class LiveConsumer(AsyncJsonWebsocketConsumer):
    """A socket that calls `refresh` when notified: one call at a time, and bursts as one."""

    # No channel of its own, since the process listens for all of its sockets.
    channel_layer_alias = "none"
    _groups: tuple[str, ...] = ()
    _is_closed = False
    _refreshing: asyncio.Task[None] | None = None

    async def refresh(self) -> None:
        """Read the database, and send what is new."""
        raise NotImplementedError

    async def pass_on(self, news: list[Any]) -> bool:
        """Take what was published. Returns whether that was all, so that no `refresh` is needed."""
        return True

    async def follow(self, *groups: str) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._woken = asyncio.Event()
        self._news: dict[str, Any] = {}
        self._is_stale, self._groups = True, groups
        with _lock:
            _pages.add(self)
            for group in groups:
                _followers[group] = (*_followers.get(group, ()), self)
        if get_channel_layer():
            _relay.start_listening()
        await self.accept()
        self._refreshing = asyncio.create_task(self._keep_up())

    async def close(self, *args: Any, **kwargs: Any) -> None:
        self._is_closed = True
        await super().close(*args, **kwargs)

    def hear(self, subject: str = "", news: Any = None) -> None:
        """Take an update, from any thread. With no arguments, have the database read again."""
        if threading.get_ident() != self._thread:
            with suppress(RuntimeError):  # its loop has just closed
                self._loop.call_soon_threadsafe(self.hear, subject, news)
            return
        if subject:
            self._news[subject] = news
        elif self._is_stale:
            return
        else:
            self._is_stale = True
            if pool.backlog >= CROWDED:
                self._loop.call_later(CROWDED_SECONDS, self._woken.set)
                return
        self._woken.set()

    async def _keep_up(self) -> None:
        poll: asyncio.TimerHandle | None = None
        try:
            while not self._is_closed:
                self._woken.clear()
                news, self._news = list(self._news.values()), {}
                if (news and not await self.pass_on(news)) or self._is_stale:
                    self._is_stale = False
                    await self.refresh()
                    if poll:
                        poll.cancel()
                    factor = min(1 + len(_pages) // PAGES_FOR_EACH_PAUSE, LONGEST_POLL_FACTOR)
                    poll = self._loop.call_later(POLL_SECONDS * factor, self.hear)
                await self._woken.wait()
        except Exception:
            logger.exception("A live page could not be refreshed")
            await self.close()

    async def __call__(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().__call__(*args, **kwargs)
        finally:
            if self._refreshing:
                self._refreshing.cancel()
            with _lock:
                _pages.discard(self)
                for group in self._groups:
                    if others := [each for each in _followers[group] if each is not self]:
                        _followers[group] = tuple(others)
                    else:
                        del _followers[group]
