"""Telling a full disk, or a database or Redis that is away, from a fault in Pinkfish."""

import errno
import shutil
import sys
import time

from django.conf import settings
from django.db import InterfaceError, OperationalError

RETRY_SECONDS = 10
# Kept free, so that the calls in progress can still store their results.
RESERVE_BYTES = 50_000_000

DISK_FULL = "The disk is full."
DISK_FAILING = "The disk cannot be written to."
DATABASE_AWAY = "The database is away."
DATABASE_BUSY = "The database is busy."
REDIS_AWAY = "Redis is away."

# By SQLite's primary result code, and by the start of PostgreSQL's SQLSTATE.
_SQLITE_CAUSES = {5: DATABASE_BUSY, 8: DISK_FAILING, 10: DISK_FAILING, 13: DISK_FULL}
_POSTGRES_CAUSES = {"53100": DISK_FULL, "58": DISK_FAILING, "40": DATABASE_BUSY}
_SYSTEM_CAUSES = {errno.ENOSPC: DISK_FULL, errno.EDQUOT: DISK_FULL, errno.EFBIG: DISK_FULL}

_last_disk_failure = ("", 0.0)


def outage_cause(error: BaseException | None) -> str | None:
    """A sentence that is safe to show, if `error` comes from an outage. Otherwise None."""
    global _last_disk_failure
    cause = _classify(error)
    if cause in (DISK_FULL, DISK_FAILING) and str(error) != DISK_FULL:
        _last_disk_failure = (cause, time.monotonic())
    return cause


def _classify(error: BaseException | None) -> str | None:
    if isinstance(error, OSError):
        return _SYSTEM_CAUSES.get(error.errno or 0)
    if isinstance(error, OperationalError | InterfaceError):
        if code := getattr(error.__cause__, "sqlite_errorcode", 0):
            return _SQLITE_CAUSES.get(code & 0xFF)
        state = getattr(error.__cause__, "sqlstate", None) or ""
        known = (cause for start, cause in _POSTGRES_CAUSES.items() if state.startswith(start))
        own = {DISK_FULL: DISK_FULL, "database is locked": DATABASE_BUSY}
        return next(known, own.get(str(error), DATABASE_AWAY))
    # Most installs never import it.
    redis = sys.modules.get("redis")
    is_redis = redis and isinstance(
        error,
        redis.ConnectionError | redis.TimeoutError | redis.OutOfMemoryError | redis.ReadOnlyError,
    )
    return REDIS_AWAY if is_redis else None


def has_disk_space() -> bool:
    disk = shutil.disk_usage(settings.PINKFISH_DATA_DIR)
    return disk.free >= min(RESERVE_BYTES, disk.total // 20)


def require_disk_space() -> None:
    """Call it before taking on work. It fails as the database would on a full disk."""
    if not has_disk_space():
        raise OperationalError(DISK_FULL)


def disk_problem() -> str | None:
    """Also one that free space does not show, such as a quota or the database host's disk."""
    cause, when = _last_disk_failure
    if cause and time.monotonic() - when < RETRY_SECONDS:
        return cause
    return None if has_disk_space() else DISK_FULL
