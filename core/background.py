from collections.abc import Callable
from datetime import datetime
from typing import Any

from celery import Celery
from django.db import transaction

app = Celery("pinkfish")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()

# What beat runs, by task name.
SCHEDULE: dict[str, dict[str, Any]] = {}


def every(seconds: float) -> Callable[[Callable[[], None]], Any]:
    """Make a function in an app's `tasks.py` a task that the clock starts."""

    def register(function: Callable[[], None]) -> Any:
        name = f"{function.__module__}.{function.__name__}"
        SCHEDULE[name] = {"task": name, "schedule": seconds, "options": {"expires": seconds}}
        return app.task(name=name)(function)

    return register


def send_after_commit(task_name: str, *args: Any, at: datetime | None = None) -> None:
    """Queue a task once the transaction commits. It may be lost, so a sweep must back it up."""
    transaction.on_commit(lambda: app.send_task(task_name, args, eta=at, retry=False), robust=True)
