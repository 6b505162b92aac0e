"""Django's SQLite backend, fit for many threads.

Writers queue for a lock, because SQLite's own waiting is to sleep and try again, which under load
starves some until they fail with "database is locked". Connections are reused, because opening
one parses the whole schema.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.db import OperationalError, connection
from django.db.backends.sqlite3 import base

from core.disk import flush_path

WAIT_SECONDS = 60
MAX_IDLE_CONNECTIONS = 32
KEPT_SQL_LENGTH = 10_000

_write_lock = threading.Lock()
_flush_lock = threading.Lock()
_last_flush_began = 0.0
_idle: defaultdict[str, list[Any]] = defaultdict(list)


class _Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        if param_names is None and len(query) < KEPT_SQL_LENGTH:
            return _with_question_marks(query)
        return super().convert_query(query, param_names=param_names)


@lru_cache(maxsize=512)
def _with_question_marks(query: str) -> str:
    """Django's conversion, which for an access check takes longer than the query."""
    return base.FORMAT_QMARK_REGEX.sub("?", query).replace("%%", "%")


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_writer = False
        self.execute_wrappers.append(self._queue_if_writing)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._idle = _idle[str(conn_params["database"])]
        try:
            return self._idle.pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=_Cursor)

    def _queue_if_writing(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if self._is_writer or not sql.startswith(("BEGIN", "INSERT", "UPDATE", "DELETE")):
            return execute(sql, *args)
        if not _write_lock.acquire(timeout=WAIT_SECONDS):
            raise OperationalError("database is locked")
        self._is_writer = True
        try:
            return execute(sql, *args)
        finally:
            self._release_write_lock()

    def _release_write_lock(self, closed: bool = False) -> None:
        if self._is_writer and (closed or not self.connection.in_transaction):
            self._is_writer = False
            _write_lock.release()

    def _commit(self) -> None:
        try:
            super()._commit()  # type: ignore[misc]
        finally:
            self._release_write_lock()

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self._release_write_lock()

    def _close(self) -> None:
        is_clean = self.connection and not self.connection.in_transaction
        try:
            if is_clean and not self.errors_occurred and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(self.connection)
            else:
                super()._close()  # type: ignore[misc]
        finally:
            self._release_write_lock(closed=True)


def flush_commits() -> None:
    """Return once all that was committed before this call would outlast a power cut.

    PostgreSQL flushes every commit. SQLite's reach the disk when its log does. Flushing that here
    holds up no writer, and callers that come together share one flush.
    """
    global _last_flush_began
    if connection.vendor != "sqlite":
        return
    asked = time.monotonic()
    with _flush_lock:
        began = time.monotonic()
        if _last_flush_began <= asked:
            # With no log, all is in the database, which SQLite flushed before it removed the log.
            with suppress(FileNotFoundError):
                flush_path(f"{connection.settings_dict['NAME']}-wal")
            _last_flush_began = began
