"""Slack's SDK, sending through the guarded outbound client."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from django.conf import settings
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from core.event_loop import wait_for
from core.outbound import BlockedAddress, http_client
from triggers.chat_apps.adapter import ChatAppRefused, ChatAppUnavailable
from triggers.chat_apps.bots import honour_rate_limit, rate_limit_error
from triggers.chat_apps.models import Bot
from triggers.slack.errors import TRANSIENT_CODES, SlackRefused

T = TypeVar("T")

TIMEOUT_SECONDS = 15
# Within a thread's lease.
DOWNLOAD_SECONDS = 45


class GuardedClient(AsyncWebClient):
    async def _request(self, *, http_verb: str, api_url: str, req_args: Any) -> dict[str, Any]:
        # As in the SDK's blocking client, every method is a POST with its arguments in the body.
        form = None if req_args["json"] else req_args["params"]
        async with http_client(req_args["headers"], TIMEOUT_SECONDS, follow_redirects=False) as web:
            answer = await web.post(api_url, data=form, json=req_args["json"])
        try:
            data = dict(answer.json())
        except (ValueError, TypeError):
            data = {}
        return {"data": data, "headers": answer.headers, "status_code": answer.status_code}


def call(bot: Bot, method: str, **arguments: Any) -> AsyncSlackResponse:
    """One of the SDK's methods. Until a Retry-After has passed, no thread of the bot calls it."""
    token = bot.secrets().get("bot_token")
    if not token:
        raise ChatAppRefused("The bot token is not set.")
    client = GuardedClient(token, settings.PINKFISH_SLACK_API_URL)
    request: Callable[..., Any] = getattr(client, method)
    with honour_rate_limit(bot, method):
        return wait_for(_translate_errors(request(**arguments)))


def download(bot: Bot, url: str, size: int) -> bytes | None:
    """The token goes only to the Web API's own host, or to its host for files."""
    if not _is_slacks(url):
        return None

    async def fetch() -> httpx2.Response:
        async with (
            asyncio.timeout(DOWNLOAD_SECONDS),
            http_client(headers, TIMEOUT_SECONDS, max_bytes=size, follow_redirects=False) as web,
        ):
            return (await web.get(url)).raise_for_status()

    headers = {"Authorization": f"Bearer {bot.secrets().get('bot_token')}"}
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, UnicodeError):
        # Without the scope, Slack sends its sign-in page in the file's place.
        if len(content := wait_for(fetch()).content) == size:
            return content
    raise ChatAppRefused(
        "Slack did not hand over a file. Check that the app has the scope files:read."
    )


def upload(bot: Bot, channel: str, name: str, content: bytes) -> None:
    """The three steps of the SDK's `files_upload_v2`, whose second would not be guarded."""

    async def post() -> None:
        async with http_client(timeout=DOWNLOAD_SECONDS, follow_redirects=False) as web:
            (await web.post(place["upload_url"], content=content)).raise_for_status()

    try:
        place = call(bot, "files_getUploadURLExternal", filename=name, length=len(content))
        if not _is_slacks(place["upload_url"]):
            raise ChatAppRefused("Slack named a host that is not its own for a file.")
        wait_for(_translate_errors(post()))
    except ChatAppUnavailable as error:
        error.maybe_done = False  # nothing shows before the last step
        raise
    files = [{"id": place["file_id"], "title": name}]
    call(bot, "files_completeUploadExternal", files=files, channel_id=channel)


def _is_slacks(url: str) -> bool:
    api = urlsplit(settings.PINKFISH_SLACK_API_URL)
    return url.startswith(tuple(f"{api.scheme}://{sub}{api.netloc}/" for sub in ("", "files.")))


async def _translate_errors(request: Awaitable[T]) -> T:
    try:
        return await request
    except (BlockedAddress, httpx2.LocalProtocolError, UnicodeError) as error:
        raise ChatAppRefused(f"Slack could not be called. {error}") from None
    except httpx2.HTTPError as error:
        was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        raise ChatAppUnavailable(
            f"Slack could not be reached. {error}", maybe_done=was_sent
        ) from None
    except SlackApiError as error:
        raise _error_for(error.response) from None


def _error_for(answer: Any) -> Exception:
    code = str(answer.get("error", ""))
    if answer.status_code == 429 or code in ("ratelimited", "rate_limited"):
        return rate_limit_error("Slack", answer.headers.get("Retry-After", ""))
    if answer.status_code >= 500 or code in TRANSIENT_CODES:
        return ChatAppUnavailable(f"Slack had an internal error ({code or answer.status_code}).")
    if not code:
        return ChatAppRefused(
            f"PINKFISH_SLACK_API_URL does not answer as Slack ({answer.status_code})."
        )
    return SlackRefused(code)
