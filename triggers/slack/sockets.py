"""Socket Mode, without the SDK's own socket client, which would dial past the outbound guard."""

import asyncio
import json
import logging
import uuid
from concurrent.futures import Future
from datetime import timedelta
from functools import partial
from typing import Any

import aiohttp
import httpx2
from channels.db import database_sync_to_async
from django.db.models import QuerySet
from django.utils import timezone

from core.db.sqlite.base import flush_commits
from core.errors import Refused
from core.event_loop import run_on_loop
from core.leases import Lease
from core.outbound import websocket
from triggers.callers.admission import MAX_BODY_BYTES, HttpRefusal
from triggers.chat_apps.adapter import ChatAppRefused, ChatAppUnavailable
from triggers.chat_apps.bots import note_problem
from triggers.chat_apps.models import Bot
from triggers.slack.events import receive_payload
from triggers.slack.kind import call
from triggers.slack.models import Socket

logger = logging.getLogger(__name__)

SOCKET_LEASE = Lease(Socket, timedelta(seconds=30))
RENEW_SECONDS = 10.0
# Slack allows few openings a minute.
REOPEN_SECONDS = 15
REOPEN_AFTER_REFUSAL_SECONDS = 60

# The event loop keeps only weak references to its tasks.
open_here: set[Future[None]] = set()
_in_thread = partial(database_sync_to_async, thread_sensitive=False)


def open_sockets() -> None:
    """Take over each socket that no live process holds."""
    held = Socket.objects.exclude(SOCKET_LEASE.lapsed()).values("bot")
    for bot in _slack_bots().exclude(pk__in=held):
        if token := _app_token(bot):
            Socket.objects.get_or_create(bot=bot, defaults={"due_at": timezone.now()})
            if lease := SOCKET_LEASE.claim(Socket.objects.filter(SOCKET_LEASE.lapsed(), bot=bot)):
                listener = run_on_loop(SocketListener(bot, token, lease).run())
                open_here.add(listener)
                listener.add_done_callback(open_here.discard)


class SocketListener:
    """Receives one bot's events for as long as this process has the lease of its socket."""

    def __init__(self, bot: Bot, token: str, lease: uuid.UUID) -> None:
        self.bot, self.token = bot, token
        self._row = SOCKET_LEASE.held(Socket(bot_id=bot.pk, lease=lease))

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            while not (await asyncio.wait([listening], timeout=RENEW_SECONDS))[0]:
                if not await _in_thread(self._renew)():
                    return await _in_thread(self._release)(None)
            await _in_thread(self._release)(listening.exception())
        finally:
            listening.cancel()

    async def _listen(self) -> None:
        while True:
            url = await _in_thread(self._request_url)()
            async with websocket(url, max_bytes=MAX_BODY_BYTES) as socket:
                reason = await self._read(socket)
            if reason == "link_disabled":
                raise ChatAppRefused("Socket Mode is switched off in the Slack app’s settings.")
            if reason not in ("warning", "refresh_requested"):
                raise ChatAppUnavailable("Slack closed the Socket Mode connection.", 0)

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> str:
        """Returns Slack's reason for ending the connection."""
        # Commands that never reach Slack are spared the import of its SDK.
        from slack_sdk.socket_mode.request import SocketModeRequest
        from slack_sdk.socket_mode.response import SocketModeResponse

        async for frame in socket:
            message = json.loads(frame.data) if frame.type == aiohttp.WSMsgType.TEXT else {}
            if message.get("type") == "disconnect":
                return str(message.get("reason"))
            request = SocketModeRequest.from_dict(message)
            if request and await _in_thread(self._store)(request.payload):
                await socket.send_json(SocketModeResponse(request.envelope_id).to_dict())
        return ""

    def _request_url(self) -> str:
        return str(call(self.bot, "apps_connections_open", app_token=self.token)["url"])

    def _store(self, payload: Any) -> bool:
        """Whether to acknowledge it. Slack sends again what is not."""
        bot = _slack_bots().filter(pk=self.bot.pk).first()
        try:
            if bot:
                receive_payload(bot, payload, by_socket=True)
        except HttpRefusal as refusal:
            return refusal.status != 429
        flush_commits()
        return True

    def _renew(self) -> bool:
        is_wanted = _app_token(_slack_bots().filter(pk=self.bot.pk).first()) == self.token
        return is_wanted and bool(SOCKET_LEASE.renew_all(self._row))

    def _release(self, error: BaseException | None) -> None:
        seconds: float = REOPEN_SECONDS if error else 0
        if isinstance(error, Refused | httpx2.HTTPError):
            note_problem(self.bot, error)
        elif error:
            logger.error("A Slack socket met an internal error", exc_info=error)
        if isinstance(error, ChatAppUnavailable) and error.seconds is not None:
            seconds = error.seconds
        elif isinstance(error, ChatAppRefused):
            seconds = REOPEN_AFTER_REFUSAL_SECONDS
        SOCKET_LEASE.release(self._row, timezone.now() + timedelta(seconds=seconds))


def _slack_bots() -> QuerySet[Bot]:
    return Bot.objects.filter(app_name="slack").select_related("trigger")


def _app_token(bot: Bot | None) -> str:
    return bot.secrets().get("app_token", "") if bot and bot.is_on else ""
