"""The work that this process has in hand, and the thread that renews its leases."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from django.db import connection

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Keeper(Generic[T]):
    """Calls `renew` with all that is held, `pause()` seconds apart, while anything is."""

    def __init__(
        self, name: str, renew: Callable[[list[T]], None], pause: Callable[[], float]
    ) -> None:
        self._name, self._renew, self._pause = name, renew, pause
        self._lock = threading.Lock()
        self._held: list[T] = []
        self._has_thread = False

    @contextmanager
    def holding(self, item: T) -> Iterator[None]:
        with self._lock:
            self._held.append(item)
            if not self._has_thread:
                threading.Thread(target=self._keep, name=self._name, daemon=True).start()
                self._has_thread = True
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(item)

    def held(self) -> list[T]:
        with self._lock:
            return list(self._held)

    def wait_until_idle(self, deadline: float) -> bool:
        """Whether all was let go by `deadline`, a monotonic time."""
        while self._held and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self._held

    def _keep(self) -> None:
        while True:
            time.sleep(self._pause())
            with self._lock:
                held = list(self._held)
                self._has_thread = bool(held)
            if not held:
                break
            try:
                self._renew(held)
            except Exception as error:  # no other thread would take this one's place
                logger.warning("Leases could not be renewed (%s): %s", self._name, error)
                connection.close()
        connection.close()
