"""A small HTTP server on loopback whose answers the test writes."""

import contextlib

from aiohttp import web

from core.event_loop import wait_for


@contextlib.contextmanager
def serving(handler, tls=None):
    """Answer every request with `async handler(request)`, and yield the server's origin."""

    async def start():
        runner = web.ServerRunner(
            web.Server(handler, handler_cancellation=True, access_log=None), shutdown_timeout=0.01
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=512, ssl_context=tls).start()
        return runner

    runner = wait_for(start())
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        wait_for(runner.cleanup())
