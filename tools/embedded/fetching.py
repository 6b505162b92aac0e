import asyncio
from typing import Any

import httpx2
from django.conf import settings

from core.addresses import AllowList
from core.outbound import http_client
from tools.calls.context import ToolError


async def fetch(
    url: str,
    what: str,
    max_bytes: int,
    allow: AllowList = AllowList.FETCH,
    **request: Any,
) -> httpx2.Response:
    """GET `url`. Errors name it as `what`, since an address may hold a key."""
    try:
        async with (
            asyncio.timeout(settings.PINKFISH_TOOL_SECONDS),
            http_client(max_bytes=max_bytes, allow=allow) as client,
        ):
            return await client.get(url, **request)
    except (TimeoutError, httpx2.TimeoutException):
        raise ToolError(f"{what} did not answer in time.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"{what} could not be fetched. {error}") from None
