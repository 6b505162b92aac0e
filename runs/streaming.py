"""A model's text on its way to those who watch the run.

Its beginning and a checkpoint every few seconds are stored as events. In between, viewers are sent
all that follows the last checkpoint, so one who came late or missed a message needs only to read
the database to have every word.
"""

import asyncio
from typing import Any

from django.db import transaction

from core.errors import LeaseLost
from core.stages import in_stage, to_the_end
from core.web.live_updates import notify_pages, publish
from runs.events import append_event
from runs.heartbeat import active_runs
from runs.models import Event, Run
from runs.supervisor import RunSupervisor
from runs.timeline import LiveText

CHECKPOINT_SECONDS = 5
# With more runs than this, checkpoints come less often, or new messages would wait behind them.
RUNS_AT_FULL_RATE = 150
OPENING_SECONDS = 0.5
# No eye would notice more messages than this allows.
SEND_SECONDS = 0.04


class TextStream:
    """The text of one turn. What is not yet stored is stored if `async with` ends by an error."""

    def __init__(self, supervisor: RunSupervisor, turn: str) -> None:
        self._supervisor, self._turn = supervisor, turn
        self._loop = asyncio.get_running_loop()
        self._keeper: asyncio.Task[None] | None = None
        self._sending: asyncio.TimerHandle | None = None
        self._sent_at = 0.0
        self._begin()

    def _begin(self) -> None:
        self._text = self._half = ""
        # The number of the first event, and how much the events hold. Stages set this.
        self._stored = (0, 0)

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, error_class: type[BaseException] | None, *_: Any) -> None:
        await self.stop_keeping()
        if error_class and len(self._text) > self._stored[1]:
            await in_stage(self._store_broken_off)

    def add(self, text: str) -> None:
        if self._half or not text.isascii():
            text = self._whole_characters(self._half + text)
        self._text += text
        if self._keeper is None:
            self._keeper = asyncio.create_task(self._keep_checkpoints())
        elif self._keeper.done():
            self._keeper.result()
        elif self._sending is None:
            if (due := self._sent_at + SEND_SECONDS) > self._loop.time():
                self._sending = self._loop.call_at(due, self._send)
            else:
                self._send()

    def _whole_characters(self, text: str) -> str:
        """An emoji may come in two halves. JSON would join them, and so shift every offset."""
        self._half = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
        return (
            text.removesuffix(self._half)
            .encode("utf-16", "surrogatepass")
            .decode("utf-16", "replace")
        )

    async def restart(self, reason: str) -> None:
        """The text so far is void."""
        await self.stop_keeping()
        self._begin()
        await in_stage(self._supervisor.emit, Event.Kind.RESTART, turn=self._turn, reason=reason)

    def store_rest(self) -> None:
        """For the stage that stores the turn, within `supervisor.writing()`."""
        if len(self._text) > self._stored[1]:
            self._append(self._text)
            notify_pages(self._supervisor.run.scope)

    async def stop_keeping(self) -> None:
        """End the checkpoints and the sending. Call it before `store_rest`."""
        if keeper := self._keeper:
            self._keeper = None
            keeper.cancel()
            await to_the_end(asyncio.wait([keeper]))
            if not keeper.cancelled():
                keeper.exception()  # the next write meets the same, and raises it
        if self._sending:
            self._sending.cancel()
            self._sending = None

    async def _keep_checkpoints(self) -> None:
        await self._checkpoint()
        # The page of a new chat opens its socket only now, and the model may have fallen silent.
        await asyncio.sleep(min(OPENING_SECONDS, CHECKPOINT_SECONDS))
        self._send()
        while True:
            crowding = max(1, len(active_runs.held()) / RUNS_AT_FULL_RATE)
            await asyncio.sleep(CHECKPOINT_SECONDS * crowding)
            await self._checkpoint()

    async def _checkpoint(self) -> None:
        if len(self._text) > self._stored[1]:
            await in_stage(self._store_checkpoint, self._text)
            self._send()

    def _store_checkpoint(self, text: str) -> None:
        before = self._stored
        try:
            with self._supervisor.writing():
                self._append(text)
        except Exception:
            self._stored = before
            raise

    def _store_broken_off(self) -> None:
        try:
            self._store_checkpoint(self._text)
        except LeaseLost:
            self._store_after_stop()

    @transaction.atomic
    def _store_after_stop(self) -> None:
        """The one write without a lease: the words that the person had read when they stopped."""
        run = self._supervisor.run
        # Not if the conversation has been erased, or another worker has begun the turn again.
        unchanged = {"conversation": run.conversation_id, "lapses": run.lapses}
        stopped = Run.objects.filter(pk=run.pk, status=Run.Status.CANCELLED, **unchanged)
        if stopped.select_for_update(no_key=True).only("pk"):
            self._append(self._text)

    def _append(self, text: str) -> None:
        first, length = self._stored
        number = append_event(
            self._supervisor.run, Event.Kind.TEXT, notify=False, turn=self._turn, text=text[length:]
        )
        self._stored = first or number, len(text)

    def _send(self) -> None:
        if self._sending:
            self._sending.cancel()
        self._sending, self._sent_at = None, self._loop.time()
        (number, offset), run = self._stored, self._supervisor.run
        if number:
            piece = LiveText(str(run.pk), number, offset, self._text[offset:])
            publish(run.scope, f"{piece.run} {number}", piece)
