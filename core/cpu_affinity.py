"""Pinning a busy process to one core for a second at a time. Linux only.

Threads take turns at the GIL, so a second core adds little. Each SQLite call gives the GIL up, and
passing it from core to core then costs more than the work itself.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

HOLD_SECONDS = 1.0
# Meanwhile the kernel may move the process to a core that is less busy.
FREE_SECONDS = 0.05

_pinning = threading.Lock()


def keep_to_one_core() -> None:
    """Pin the process to its current core for HOLD_SECONDS. Does nothing if it is pinned."""
    if sys.platform == "linux" and _pinning.acquire(blocking=False):
        threading.Thread(target=_pin_briefly, name="one-core", daemon=True).start()


def _pin_briefly() -> None:
    # Where a sandbox refuses this, the lock stays taken and it is not tried again.
    with suppress(OSError):
        allowed = os.sched_getaffinity(0)
        core = {int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[36])}
        for task in Path("/proc/self/task").iterdir():
            _set_cores(int(task.name), core)
        time.sleep(HOLD_SECONDS)
        # Threads and programs that began meanwhile have inherited it.
        for thread in _threads_below(os.getpid()):
            _set_cores(thread, allowed)
        time.sleep(FREE_SECONDS)
        _pinning.release()


def _set_cores(thread: int, cores: set[int]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.sched_setaffinity(thread, cores)


def _threads_below(pid: int) -> Iterator[int]:
    with suppress(OSError):  # it has ended
        for task in Path(f"/proc/{pid}/task").iterdir():
            yield int(task.name)
            with suppress(OSError):
                for child in (task / "children").read_text().split():
                    yield from _threads_below(int(child))
