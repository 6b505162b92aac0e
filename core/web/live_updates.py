"""Telling open pages that something changed. A page then reads what is new from the database."""

import asyncio
import logging
import time
from typing import Any

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from channels.layers import InMemoryChannelLayer, get_channel_layer
from django.db import transaction

from core.event_loop import run_on_loop

logger = logging.getLogger(__name__)

# A lost notification delays a page by this much at most.
POLL_SECONDS = 5

_consumers_loop: asyncio.AbstractEventLoop | None = None


class LocalLayer(InMemoryChannelLayer):
    """Looks for expired messages now and then. Its base walks every socket for each message."""

    _cleaned_at = 0.0

    def _clean_expired(self) -> None:
        if time.monotonic() - self._cleaned_at > POLL_SECONDS:
            self._cleaned_at = time.monotonic()
            super()._clean_expired()  # type: ignore[misc]


def notify_pages(group: str) -> None:
    """Tell the pages that follow `group` to look again, once this transaction commits."""
    transaction.on_commit(lambda: _send(group))


def _send(group: str) -> None:
    if not isinstance(get_channel_layer(), InMemoryChannelLayer):
        run_on_loop(_deliver(group))
    elif _consumers_loop and _consumers_loop.is_running():
        # The in-memory layer is not thread-safe, and wakes only its own loop.
        asyncio.run_coroutine_threadsafe(_deliver(group), _consumers_loop)


async def _deliver(group: str) -> None:
    layer: Any = get_channel_layer()
    try:
        await layer.group_send(group, {"type": "changed"})
    except Exception as error:
        logger.warning("A live update was not sent: %s", error)


class LiveConsumer(AsyncJsonWebsocketConsumer):
    """A socket that calls `refresh` when notified: one call at a time, and bursts as one."""

    _refreshing: asyncio.Task[None] | None = None

    async def refresh(self) -> None:
        raise NotImplementedError

    async def follow(self, group: str) -> None:
        global _consumers_loop
        _consumers_loop = asyncio.get_running_loop()
        self._stale = asyncio.Event()
        self.groups = [group]
        await self.channel_layer.group_add(group, self.channel_name)
        await self.accept()
        self._refreshing = asyncio.create_task(self._refresh_on_change())

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would first go to the database's thread, to close its old connections.
        await (self.changed if message["type"] == "changed" else super().dispatch)(message)

    async def changed(self, _message: dict[str, Any]) -> None:
        self._stale.set()

    async def _refresh_on_change(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                self._stale.clear()
                await self.refresh()
                poll = loop.call_later(POLL_SECONDS, self._stale.set)
                await self._stale.wait()
                poll.cancel()
        except Exception:
            logger.exception("A live page could not be refreshed")
            await self.close()

    async def __call__(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().__call__(*args, **kwargs)
        finally:
            if self._refreshing:
                self._refreshing.cancel()
