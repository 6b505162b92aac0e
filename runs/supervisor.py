"""What a run adds to its tool calls: a fence on each write, events, a time limit and picks."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, TypeVar

from django.conf import settings

from approvals.models import Pause
from core.errors import JobInterrupted, LeaseLost
from core.event_loop import outbound_loop
from runs.events import announce_call, announce_pause, append_event
from runs.lifecycle import RUN_LEASE
from runs.models import Conversation, Run, Surface
from tools.calls.context import CallContext, Supervisor
from tools.models import ToolCall

T = TypeVar("T")

OUT_OF_TIME = "The run reached its limit of {} seconds."
EARLIER_RUNS = 200
LIVE_PAGES = (Surface.CHAT, Surface.PREVIEW, Surface.WORKFLOW)

# Set when this process is asked to stop.
shutting_down = threading.Event()


class WorkerShuttingDown(JobInterrupted):
    """This process is shutting down, and the run can go on elsewhere from what is stored."""


class RunFailed(JobInterrupted):
    """The run cannot go on. The message is shown to the person.

    `cause` says what failed without any of the run's content, so that managers may read it.
    """

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class ModelFailed(RunFailed):
    """An agent's model is missing, refused, or gave no answer that can be used."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "The model failed.")


class RunSupervisor(Supervisor):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.started_by = run.started_by
        self.is_watched = run.surface in LIVE_PAGES
        self.claimed_at = self._waited_until = time.monotonic()
        self._limit: asyncio.TimerHandle | None = None
        self.wake_at: datetime | None = None
        self.lost = threading.Event()
        self._program: asyncio.Task[Any] | None = None
        self._protected: set[asyncio.Task[Any]] = set()

    @staticmethod
    def of(context: CallContext) -> "RunSupervisor":
        assert isinstance(context.supervisor, RunSupervisor), "This tool works only in a run."
        return context.supervisor

    @property
    def seconds_held(self) -> float:
        return time.monotonic() - self.claimed_at

    @property
    def is_out_of_time(self) -> bool:
        return self.seconds_held > self.run.seconds_left

    def check(self) -> None:
        if self.lost.is_set():
            raise LeaseLost
        if shutting_down.is_set():
            raise WorkerShuttingDown
        if self.is_out_of_time:
            told = OUT_OF_TIME.format(settings.PINKFISH_RUN_SECONDS)
            raise RunFailed(told, cause=told)

    def note_waiting(self, since: float) -> None:
        since, self._waited_until = max(since, self._waited_until), time.monotonic()
        self.claimed_at += self._waited_until - since
        if self._limit:
            self._set_limit()

    def _set_limit(self) -> None:
        if self._limit:
            self._limit.cancel()
        # A timer may fire a moment early, when `check` would not yet raise.
        seconds = self.run.seconds_left - self.seconds_held + 0.02
        self._limit = asyncio.get_running_loop().call_later(seconds, self._cancel)

    def wake_by(self, time: datetime) -> None:
        """If the run goes on to wait, it does so until `time` at the latest."""
        self.wake_at = min(time, self.wake_at or time)

    async def supervise(self, program: Callable[[], Awaitable[T]]) -> T:
        """Run the program. It is cancelled when `check` would raise, and that error is raised."""
        self.check()
        self._program = asyncio.current_task()
        self._set_limit()
        try:
            return await program()
        except asyncio.CancelledError:
            self.check()
            raise
        finally:
            if self._limit:
                self._limit.cancel()
            self._program = self._limit = None

    def interrupt(self) -> None:
        """Cancel the program, from any thread, because `check` now raises."""
        outbound_loop().call_soon_threadsafe(self._cancel)

    def lose(self) -> None:
        """The run was stopped or has passed to another worker, so even its writes are given up."""
        if not self.lost.is_set():
            self.lost.set()
            self.interrupt()

    def _cancel(self) -> None:
        for task in (self._program, *(self._protected if self.lost.is_set() else ())):
            if task:
                task.cancel()

    async def protect(self, work: Coroutine[Any, Any, T]) -> T:
        async def unless_lost() -> T:
            task = asyncio.current_task()
            assert task
            self._protected.add(task)
            try:
                return await work
            finally:
                self._protected.remove(task)

        return await super().protect(unless_lost())

    def writing(self) -> AbstractContextManager[None]:
        return RUN_LEASE.fence(self.run)

    def emit(self, kind: str, **data: Any) -> None:
        with self.writing():
            append_event(self.run, kind, **data)

    def pick(self, server_id: str) -> str | None:
        conversations = Conversation.objects.filter(pk=self.run.conversation_id)  # type: ignore[misc]
        picks = conversations.values_list("picks", flat=True).first() or {}
        # A trigger's picks were made with the pins in view, so they do not override them.
        return picks.get(server_id) or (
            self.recorded_pick(server_id) if self.run.versions is None else None
        )

    def recorded_pick(self, server_id: str) -> str | None:
        return self.run.picks.get(server_id)

    def accepted_versions(self) -> Mapping[str, str] | None:
        return self.run.versions

    def earlier_jobs(self) -> list[str]:
        if self.run.conversation_id is None:
            return []
        runs = Run.objects.filter(conversation=self.run.conversation_id).only("pk")
        return [each.job for each in runs.order_by("-created_at")[:EARLIER_RUNS]]

    def call_changed(self, record: ToolCall) -> None:
        announce_call(self.run, record)

    def paused(self, pause: Pause) -> None:
        announce_pause(self.run, pause)
