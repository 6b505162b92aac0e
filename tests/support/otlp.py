"""Receivers of traces: one that keeps what arrives, and otel-tui with the Collector's receiver."""

import os
import pty
import select
import shutil
import socket
import subprocess
import tempfile
import termios
from contextlib import contextmanager

import pyte
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.install import ROOT
from tests.support.loopback import serving
from tests.support.ports import free_port
from tests.support.waiting import wait_until

ROWS, COLUMNS = 50, 220


@contextmanager
def keeping_spans():
    """Gives its address, and the list to which it adds each span."""
    spans = []

    async def receive(request):
        sent = ExportTraceServiceRequest.FromString(await request.read())
        scopes = (scope for each in sent.resource_spans for scope in each.scope_spans)
        spans.extend(span for scope in scopes for span in scope.spans)
        return web.Response()

    with serving(receive) as address:
        yield address, spans


class TraceViewer:
    """otel-tui in a terminal of its own."""

    def __enter__(self):
        program = shutil.which("otel-tui") or shutil.which(ROOT / ".tools/otel-tui/bin/otel-tui")
        if not program:
            pytest.fail("This test needs otel-tui, on PATH or in .tools. See .ci/install.")
        self.port, self.screen = free_port(), pyte.Screen(COLUMNS, ROWS)
        self.url, self._stream = f"http://127.0.0.1:{self.port}", pyte.ByteStream(self.screen)
        self._home = tempfile.TemporaryDirectory()
        self._terminal, its_end = pty.openpty()
        termios.tcsetwinsize(its_end, (ROWS, COLUMNS))
        options = f"--host 127.0.0.1 --http {self.port} --grpc {free_port()}".split()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", program, *options, "--disable-internal-metrics"],
            stdin=its_end,
            stdout=its_end,
            stderr=its_end,
            env={"TERM": "xterm", "LANG": "C.UTF-8", "HOME": self._home.name, "PATH": os.defpath},
        )
        os.close(its_end)
        wait_until(self._is_listening)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)
        self._home.cleanup()

    def _is_listening(self):
        self.text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def press(self, keys):
        os.write(self._terminal, keys.encode())

    def text(self):
        while select.select([self._terminal], [], [], 0.1)[0]:
            self._stream.feed(os.read(self._terminal, 65536))
        return "\n".join(self.screen.display)
