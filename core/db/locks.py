"""Named locks among an install's processes. Each ends with its holder, however that ends."""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from django.conf import settings
from django.db import connection

POLL_SECONDS = 0.2


@contextmanager
def hold_lock(name: str) -> Iterator[None]:
    """Wait for the lock, and hold it inside the block."""
    while True:
        with _try_lock(name) as is_ours:
            if is_ours:
                yield
                return
        time.sleep(POLL_SECONDS)


def is_locked(name: str) -> bool:
    if connection.vendor == "sqlite":
        with try_folder_lock(name, fcntl.LOCK_SH) as is_free:
            return not is_free
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [_number(name)])
        return not cursor.fetchone()[0]


@contextmanager
def try_folder_lock(name: str, kind: int = fcntl.LOCK_EX) -> Iterator[bool]:
    """A lock of the data folder, whatever the database. Gives whether it was free."""
    path = settings.PINKFISH_DATA_DIR / f"{name}.lock"
    # A file that root made can only be read. NFS needs one that is open for writing.
    mode = os.O_RDONLY if path.exists() and not os.access(path, os.W_OK) else os.O_RDWR
    descriptor = os.open(path, mode | os.O_CREAT, 0o644)
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)


def _try_lock(name: str) -> AbstractContextManager[bool]:
    return try_folder_lock(name) if connection.vendor == "sqlite" else _try_postgres_lock(name)


@contextmanager
def _try_postgres_lock(name: str) -> Iterator[bool]:
    # The lock of an open transaction, since a pooler hands a session's lock to other clients.
    driver = connection.Database  # type: ignore[attr-defined]
    with driver.connect(**connection.get_connection_params()) as own:
        own.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield own.execute("SELECT pg_try_advisory_xact_lock(%s)", [_number(name)]).fetchone()[0]


def _number(name: str) -> int:
    return zlib.crc32(f"pinkfish {name}".encode())
