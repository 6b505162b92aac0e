"""Running a function in a process of its own, with caps on its memory and time.

It is for work whose cost is chosen by its input, such as parsing a file. This module is also the
program of that process, so it imports little.
"""

import json
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from core.errors import OperationFailed, Refused

MAX_AT_ONCE = 4
WATCH_SECONDS = 0.05

_slots = threading.BoundedSemaphore(MAX_AT_ONCE)


class ProcessFailed(OperationFailed):
    """The function raised something other than `Refused`, or its process crashed."""


class OutOfTime(ProcessFailed):
    """The process was ended at its cap on time."""


class OutOfMemory(ProcessFailed):
    """The process was ended at its cap on memory."""


def run_capped(
    function: Callable[..., Any],
    *arguments: Any,
    seconds: float,
    memory_bytes: int,
    check: Callable[[], object] | None = None,
) -> Any:
    """Call a module-level function in a new process, and return its result, which must be JSON.

    The process has no environment, and a scratch folder to work in. `check` is called while it
    runs or waits for its turn, and may raise to end it. A `Refused` of the function is raised
    again here. Anything else raises `ProcessFailed`, `OutOfTime` or `OutOfMemory`.
    """
    # Imported here, since the new process has no use for Django.
    from core.event_loop import release_database_connection

    def check_and_let_go() -> None:
        if check:
            check()
        # Those who wait here for minutes would otherwise hold all of the pool's connections.
        release_database_connection()

    with _slot(check_and_let_go), tempfile.TemporaryDirectory(prefix="pinkfish-") as scratch:
        with Path(scratch, "request").open("wb") as request:
            pickle.dump((function, arguments, seconds), request)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "core.processes"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=scratch,
            env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": scratch},
            start_new_session=True,
        ) as process:
            try:
                output = _watch(process, seconds, memory_bytes, check_and_let_go)
            finally:
                # The group, so that a program that it started ends too.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    return _unpack(output)


@contextmanager
def _slot(check: Callable[[], object]) -> Iterator[None]:
    while not _slots.acquire(timeout=WATCH_SECONDS):
        check()
    try:
        yield
    finally:
        _slots.release()


def _watch(
    process: subprocess.Popen[bytes], seconds: float, memory_bytes: int, check: Callable[[], object]
) -> bytearray:
    """Its output. Memory is measured, since many libraries reserve far more than they use."""
    assert process.stdout
    output, poller = bytearray(), select.poll()
    poller.register(process.stdout, select.POLLIN)
    started = watched = time.monotonic()
    while True:
        if poller.poll(WATCH_SECONDS * 1000):
            if not (piece := os.read(process.stdout.fileno(), 2**20)):
                return output
            output += piece
        if (now := time.monotonic()) - watched < WATCH_SECONDS:
            continue
        watched = now
        check()
        if now - started > seconds:
            raise OutOfTime(f"It took more than {seconds:g} s.")
        if _resident_bytes(process.pid) + len(output) > memory_bytes:
            raise OutOfMemory(f"It needs more than {memory_bytes // 10**6:,} MB of memory.")


def _resident_bytes(pid: int) -> int:
    """Of the process and its children. Zero where there is no /proc, as on macOS."""
    total = 0
    with suppress(OSError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += _resident_bytes(int(child))
    return total


def _unpack(output: bytearray) -> Any:
    """The answer is JSON, so a process that its input has taken over cannot send code back."""
    try:
        answer = json.loads(output)
    except ValueError:
        raise ProcessFailed("The process crashed.") from None
    match answer:
        case {"result": result}:
            return result
        case {"refused": message, "module": module, "name": name}:
            kind = getattr(sys.modules.get(module), name, None)
            raise (kind if isinstance(kind, type) and issubclass(kind, Refused) else Refused)(
                message
            )
        case {"failed": "MemoryError"}:
            raise OutOfMemory("It ran out of memory.")
        case _:
            raise ProcessFailed(f"The process failed with {answer['failed']}.")


def _serve() -> None:
    # What a library prints must not mix with the answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        with Path("request").open("rb") as request:
            function, arguments, seconds = pickle.load(request)  # noqa: S301
        # It ends by itself if the process that watches it has died.
        signal.alarm(int(seconds) + 5)
        answer = json.dumps({"result": function(*arguments)})
    except Refused as refusal:
        kind = type(refusal)
        answer = json.dumps(
            {"refused": str(refusal), "module": kind.__module__, "name": kind.__name__}
        )
    except Exception as error:
        answer = json.dumps({"failed": type(error).__name__})
    answers.write(answer)
    answers.close()


if __name__ == "__main__":
    _serve()
