"""The Celery worker and clock: inside `serve` by default, as processes of their own on Redis."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from celery.beat import Scheduler, Service
from celery.worker import WorkController, state
from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection

from agents.models import LanguageModel
from connections import client
from core.background import SCHEDULE, app
from core.event_loop import wait_for
from gateway.leases import active_calls
from runs.heartbeat import drain_runs
from runs.supervisor import shutting_down

logger = logging.getLogger(__name__)

# A run holds a thread while its model streams. Threads are made only when needed.
WORKER_THREADS = 256
GRACE_SECONDS = 25
# Each database call gives up the GIL. At Python's 5 ms to get it back from a busy thread, a short
# transaction holds its locks for a tenth of a second.
# Much less than this, and the threads that wait for the GIL use up the processor asking for it.
SWITCH_SECONDS = 0.001


def start_worker() -> threading.Thread:
    sys.setswitchinterval(SWITCH_SECONDS)
    app.loader.import_default_modules()
    worker = WorkController(
        app=app,
        pool_cls="threads",
        concurrency=WORKER_THREADS,
        # Celery's own event loop stalls a busy thread pool for seconds at a time.
        use_eventloop=False,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    return _start_thread("worker", worker.start)


def start_clock() -> threading.Thread:
    app.loader.import_default_modules()
    app.conf.beat_schedule = SCHEDULE
    clock = Service(app, scheduler_cls=Scheduler, max_interval=1)
    return _start_thread("clock", clock.start)


def exit_when_thread_ends(vital: threading.Thread) -> None:
    """Stop the process if `vital` dies. It would otherwise look healthy while runs piled up."""

    def watch() -> None:
        vital.join()
        if not shutting_down.is_set():
            logger.critical("The %s has ended, so this process stops", vital.name)
            os._exit(1)

    _start_thread(f"{vital.name} watch", watch)


def _start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def preload_models() -> None:
    """Import the providers' libraries now, so that the first message does not wait for them."""
    providers = set(LanguageModel.objects.values_list("provider", flat=True))

    def load() -> None:
        from agents.llm import turn  # noqa: F401
        from agents.llm.messages import ModelSettings
        from agents.llm.providers import model_for

        for provider in providers:
            model_for(ModelSettings(provider, "unused", "http://unused.invalid"))

    if providers:
        _start_thread("preload", load)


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


def shut_down() -> None:
    """Hand runs over, close the sessions to servers, and leave."""
    # Take no more messages, so that other workers get them.
    shutting_down.set()
    state.should_stop = True  # type: ignore[assignment]
    deadline = time.monotonic() + GRACE_SECONDS
    if not (drain_runs(GRACE_SECONDS) and active_calls.wait_until_idle(deadline)):
        logger.warning("Stopping with calls in progress. Their outcome will be unknown.")
    wait_for(client.close_all())
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    logging.shutdown()
    # Python would wait for every thread of the pool, however long its task takes.
    os._exit(0)
