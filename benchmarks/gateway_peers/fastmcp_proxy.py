"""FastMCP's proxy at its fastest: one upstream session for all, no sessions of its own, no log.

It runs in FastMCP's own environment: python fastmcp_proxy.py UPSTREAM_URL KEY PORT
"""

import asyncio
import gc
import sys

from fastmcp import Client
from fastmcp.server import create_proxy


async def main(upstream: str, key: str, port: str) -> None:
    async with Client(upstream, auth=key) as shared:
        await create_proxy(shared).run_http_async(
            host="127.0.0.1",
            port=int(port),
            show_banner=False,
            stateless_http=True,
            json_response=True,
            log_level="error",
            uvicorn_config={"access_log": False},
        )


gc.set_threshold(20_000)  # as Pinkfish's command does
asyncio.run(main(*sys.argv[1:]))
