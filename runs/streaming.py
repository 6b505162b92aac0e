"""A model's text on its way to those who watch the run."""

import asyncio
from typing import Any

from core.stages import in_stage
from runs.models import Event
from runs.supervisor import RunSupervisor

BATCH_SECONDS = 0.1


class TextStream:
    """The text of one turn. Inside `async with`, it is stored in batches as the run's events."""

    def __init__(self, supervisor: RunSupervisor, turn: str) -> None:
        self._supervisor, self._turn = supervisor, turn
        self._unstored = ""
        self._has_news = asyncio.Event()
        self._storing = asyncio.Lock()

    async def __aenter__(self) -> None:
        self._keeper = asyncio.create_task(self._keep_storing())

    async def __aexit__(self, *_: Any) -> None:
        self._keeper.cancel()
        await asyncio.gather(self._keeper, return_exceptions=True)
        await self._store()

    def add(self, text: str) -> None:
        if self._keeper.done():
            self._keeper.result()
        self._unstored += text
        self._has_news.set()

    async def restart(self, reason: str) -> None:
        """The text so far is void."""
        self._unstored = ""
        async with self._storing:
            await self._emit(Event.Kind.RESTART, reason=reason)

    async def _keep_storing(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            await self._store()
            await asyncio.sleep(BATCH_SECONDS)

    async def _store(self) -> None:
        async with self._storing:
            text, self._unstored = self._unstored, ""
            if text:
                await self._emit(Event.Kind.TEXT, text=text)

    async def _emit(self, kind: str, **data: Any) -> None:
        await in_stage(self._supervisor.emit, kind, turn=self._turn, **data)
