"""The Celery worker and clock: inside `serve` by default, as processes of their own on Redis."""

import contextlib
import gc
import logging
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery.beat import Scheduler, Service
from celery.concurrency.base import apply_target
from celery.concurrency.thread import ApplyResult, TaskPool  # type: ignore[attr-defined]
from celery.worker import WorkController, state
from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection

from agents.models import LanguageModel
from connections import client
from core.background import SCHEDULE, app, send_after_commit
from core.event_loop import wait_for
from gateway.leases import active_calls
from runs.engine import run_queue
from runs.heartbeat import drain_runs
from runs.lifecycle import ADVANCE
from runs.shares import MAX_ACTIVE_RUNS
from runs.supervisor import shutting_down

logger = logging.getLogger(__name__)

# For tasks that have no lane, such as a poll or a post to Slack. Threads are made only when needed.
WORKER_THREADS = 256
GRACE_SECONDS = 25
OPEN_FILES = 65_536
# Of each periodic task, so that one which is slow holds up no other.
PERIODIC_THREADS = 2


class Lanes(TaskPool):
    """Separate threads for delivering runs, for each periodic task, and for all other tasks."""

    executor: ThreadPoolExecutor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lanes = {name: ThreadPoolExecutor(PERIODIC_THREADS, name) for name in SCHEDULE}
        self._lanes[ADVANCE] = ThreadPoolExecutor(1, "delivery")

    def on_apply(
        self,
        target: Any,
        args: Any = None,
        kwargs: Any = None,
        callback: Any = None,
        accept_callback: Any = None,
        **_: Any,
    ) -> ApplyResult:
        # Celery passes the task's name first.
        lane = self._lanes.get(args[0] if args else "", self.executor)
        return ApplyResult(
            lane.submit(apply_target, target, args, kwargs, callback, accept_callback)
        )


def start_worker() -> None:
    app.loader.import_default_modules()
    worker = WorkController(
        app=app,
        pool_cls=Lanes,
        concurrency=WORKER_THREADS,
        # Without a limit, so that a full lane does not keep the others' messages in the queue.
        prefetch_multiplier=0,
        # Celery's own event loop stalls a busy thread pool for seconds at a time.
        use_eventloop=False,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    _start_vital_thread("worker", worker.start)


def resume_work() -> None:
    """Go on with what the last process left, without waiting for the clock."""
    send_after_commit("runs.tasks.offer_backlog", True)
    send_after_commit("runs.tasks.sweep")


def allow_open_files() -> None:
    """Each run holds a socket, and so does whoever watches it. Systems often allow only 1,024."""
    allowed, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (OPEN_FILES, min(hard, OPEN_FILES), 10_000):  # macOS refuses more than the last
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), hard))
            allowed = max(allowed, wanted)
            break
    run_queue.capacity = min(MAX_ACTIVE_RUNS, allowed // 2)


def start_clock() -> None:
    app.loader.import_default_modules()
    app.conf.beat_schedule = SCHEDULE
    clock = Service(app, scheduler_cls=Scheduler, max_interval=1)
    _start_vital_thread("clock", clock.start)


def _start_vital_thread(name: str, work: Callable[[], None]) -> None:
    """The process stops if it ends. It would otherwise look healthy while runs piled up."""

    def run() -> None:
        try:
            work()
        finally:
            if not shutting_down.is_set():
                cause = sys.exception()
                logger.critical("The %s has ended, so this process stops", name, exc_info=cause)
                os._exit(1)

    threading.Thread(target=run, name=name, daemon=True).start()


def preload_models() -> None:
    """Import the providers' libraries now, so that the first message does not wait for them."""
    providers = set(LanguageModel.objects.values_list("provider", flat=True))

    def load() -> None:
        # First, or the first page would wait for this thread's turn at importing from `agents`.
        import pydantic_ai.direct  # noqa: F401

        from agents.llm import turn  # noqa: F401
        from agents.llm.messages import ModelSettings
        from agents.llm.providers import model_for

        for provider in providers:
            model_for(ModelSettings(provider, "unused", "http://unused.invalid"))
        # The libraries stay to the end. Walking them for cycles would halt every stream.
        gc.freeze()

    if providers:
        threading.Thread(target=load, name="preload", daemon=True).start()


def require_redis() -> None:
    if not settings.REDIS_URL:
        raise CommandError(
            "This needs REDIS_URL. Without it, `pinkfish serve` does this job itself."
        )


def wait_for_stop_signal() -> None:
    stopped = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())
    stopped.wait()


def stop_taking_work() -> float:
    """Returns the monotonic time by which the work in progress must have ended."""
    # Take no more messages, so that other workers get them.
    shutting_down.set()
    state.should_stop = True  # type: ignore[assignment]
    deadline = time.monotonic() + GRACE_SECONDS
    drain_runs(0)
    return deadline


def shut_down(deadline: float | None = None) -> None:
    """End the process. `deadline` is from `stop_taking_work`, if that has been called."""
    deadline = deadline or stop_taking_work()
    if not (drain_runs(deadline - time.monotonic()) and active_calls.wait_until_idle(deadline)):
        logger.warning("Stopping with calls in progress. Their outcome will be unknown.")
    wait_for(client.close_all())
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if settings.PINKFISH_SENDS_TRACES:
        from pinkfish.operations.traces import span_queue  # slow to import

        span_queue().shutdown()
    logging.shutdown()
    # Python would wait for every thread of the pool, however long its task takes.
    os._exit(0)
