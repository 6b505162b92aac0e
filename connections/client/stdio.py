"""A server that is a child process, spoken to in lines of JSON."""

import asyncio
import atexit
import collections
import contextlib
import logging
import os
import signal
from collections.abc import Callable

from mcp.client.stdio import get_default_environment

from connections.client.confinement import confine_command
from connections.client.endpoint import Endpoint, Json, SessionLost, UpstreamError
from connections.client.transport import MAX_MESSAGE_BYTES, StreamTransport, decode, encode

EXIT_SECONDS = 1
STDERR_LINES_KEPT = 10

logger = logging.getLogger(__name__)

# Each server leads a process group, since launchers such as npx put the real one in a child.
_groups: set[int] = set()


def _signal_group(group: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@atexit.register
def _end_all() -> None:
    for group in list(_groups):
        _signal_group(group, signal.SIGKILL)


class Stdio(StreamTransport):
    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        super().__init__(endpoint, tools_changed)
        self.process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        try:
            command, variables = confine_command(self.endpoint.command)
            self.process = await asyncio.create_subprocess_exec(
                *command,
                env=get_default_environment() | variables | dict(self.endpoint.env),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MAX_MESSAGE_BYTES,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "Its command or key is not valid"
            message = f"{self.endpoint.name} could not be started. {reason}."
            raise UpstreamError(message, maybe_ran=False) from None
        _groups.add(self.process.pid)
        self.keep_running(self._read(self.process))

    async def send(self, message: Json) -> None:
        assert self.process and self.process.stdin
        if self.process.stdin.is_closing():
            raise SessionLost(self.endpoint)
        self.process.stdin.write(encode(message) + b"\n")
        # If the process has died, the reader says so to everyone who is waiting.
        with contextlib.suppress(ConnectionError):
            await self.process.stdin.drain()

    async def close(self) -> None:
        await super().close()
        if self.process:
            await _stop(self.process)

    async def _read(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout and process.stderr
        last_words: collections.deque[bytes] = collections.deque(maxlen=STDERR_LINES_KEPT)
        listening = asyncio.create_task(_keep_lines(process.stderr, last_words))
        reason = "stopped before it answered. The operator can find why in Pinkfish's log."
        try:
            async for line in process.stdout:
                self.receive(decode(line))
            self.alive = False
            await asyncio.wait([listening], timeout=EXIT_SECONDS)
            # Otherwise stderr is dropped: servers print their settings, keys included.
            lines = [self.endpoint.quote(line.decode(errors="replace")) for line in last_words]
            logger.warning("%s stopped. Its last output: %r", self.endpoint.name, "".join(lines))
        except ValueError:
            reason = f"sent an answer larger than the limit of {MAX_MESSAGE_BYTES:,} bytes."
        finally:
            listening.cancel()
            self.stream_ended(reason)
        await _stop(process)


async def _keep_lines(stream: asyncio.StreamReader, lines: collections.deque[bytes]) -> None:
    while not stream.at_eof():
        with contextlib.suppress(ValueError):  # a line past the limit is skipped
            lines.append(await stream.readline())


async def _stop(process: asyncio.subprocess.Process) -> None:
    """Close its input, then ask, then insist, as the specification says."""
    if process.pid not in _groups:
        return
    assert process.stdin
    process.stdin.close()
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), EXIT_SECONDS)
        _signal_group(process.pid, number)
    _groups.discard(process.pid)
