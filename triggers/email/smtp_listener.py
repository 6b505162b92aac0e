"""The SMTP listener. It takes mail for triggers only, and sends none on."""

import asyncio
import logging
import socket
import ssl
import threading
from functools import partial
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope, Session
from channels.db import database_sync_to_async

from core.db.sqlite.base import flush_commits
from core.errors import Refused
from core.outages import outage_cause
from core.web.rate_limit import check_rate_limit
from triggers.email.addresses import find_trigger_by_address, inbound_domain
from triggers.email.delivery import MailDeferred, deliver, require_accepting_mail
from triggers.email.reading import MAX_LINES, MAX_MAIL_BYTES, parse_mail

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 100
MAX_CONNECTIONS_A_PEER = 10
MAX_RECIPIENTS = 20
MAX_COMMANDS_OF_A_KIND = 200
IDLE_SECONDS = 300

OK = "250 OK"
NO_SUCH_ADDRESS = "550 5.1.1 No such address"

_in_thread = partial(database_sync_to_async, thread_sensitive=False)


class Listener:
    """An SMTP server that starts listening when it is made, on its own thread."""

    def __init__(self, host: str, port: int, certificate: str = "") -> None:
        tls = None
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(certificate)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family)
        self.port: int = bound.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        peers: dict[_Connection, str] = {}
        serving = self._loop.create_server(lambda: _Connection(peers, tls), sock=bound)
        threading.Thread(target=self._loop.run_forever, name="smtp", daemon=True).start()
        self._server = asyncio.run_coroutine_threadsafe(serving, self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)


class _Connection(SMTP):
    # Real senders overstep the standard's 1,000.
    line_length_limit = MAX_MAIL_BYTES
    # Of the mail in progress.
    bytes_read = lines_read = 0

    def __init__(self, peers: dict["_Connection", str], tls: ssl.SSLContext | None) -> None:
        super().__init__(
            _Handler(),
            hostname=inbound_domain(),
            ident="Pinkfish",
            data_size_limit=MAX_MAIL_BYTES,
            enable_SMTPUTF8=True,
            tls_context=tls,
            timeout=IDLE_SECONDS,
            command_call_limit=MAX_COMMANDS_OF_A_KIND,
            auth_exclude_mechanism=["LOGIN", "PLAIN"],
            loop=asyncio.get_running_loop(),
        )
        self.peers = peers

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        peer = self.peers[self] = (transport.get_extra_info("peername") or [""])[0]
        from_peer = sum(each == peer for each in self.peers.values())
        if len(self.peers) > MAX_CONNECTIONS or from_peer > MAX_CONNECTIONS_A_PEER:
            self._hang_up(b"421 4.7.0 Too many connections")

    def connection_lost(self, error: Exception | None) -> None:
        self.peers.pop(self, None)
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        """aiosmtpd reads on past its own limit, and keeps all of a line that never ends."""
        self.bytes_read += len(data)
        self.lines_read += data.count(b"\n")
        if self.bytes_read > 2 * MAX_MAIL_BYTES or self.lines_read > MAX_LINES:
            self._hang_up(b"552 5.3.4 The mail is too large")
        else:
            super().data_received(data)

    def _hang_up(self, reply: bytes) -> None:
        transport: Any = self.transport
        transport.write(reply + b"\r\n")
        transport.close()


class _Handler:
    async def handle_RCPT(
        self, _: SMTP, session: Session, envelope: Envelope, address: str, _options: list[str]
    ) -> str:
        if len(envelope.rcpt_tos) >= MAX_RECIPIENTS:
            return "452 4.5.3 Too many recipients"
        reply = await _in_thread(_answer_recipient)(str((session.peer or [""])[0]), address)
        if reply == OK:
            envelope.rcpt_tos.append(address)
        return reply

    async def handle_DATA(self, connection: _Connection, _: Session, envelope: Envelope) -> str:
        connection.bytes_read = connection.lines_read = 0
        return await _in_thread(_answer_mail)(envelope)

    async def handle_exception(self, error: Exception) -> str:
        logger.error("A mail could not be taken", exc_info=error)
        cause = outage_cause(error)
        return f"451 4.3.0 Not stored. {cause + ' ' if cause else ''}Try again later"


def _answer_recipient(peer: str, address: str) -> str:
    if check_rate_limit(f"smtp:{peer}"):
        return "450 4.7.1 Too many requests. Try again later"
    if (trigger := find_trigger_by_address(address)) is None:
        return NO_SUCH_ADDRESS
    try:
        require_accepting_mail(trigger)
    except Refused as refusal:
        return _reply_to(refusal)
    return OK


def _answer_mail(envelope: Envelope) -> str:
    """One reply must serve for all recipients. Sending again is safe, so “later” comes first."""
    try:
        mail = parse_mail(envelope.original_content or b"", envelope.mail_from or "")
    except Refused as refusal:
        return _reply_to(refusal)
    replies = []
    for trigger in filter(None, dict.fromkeys(map(find_trigger_by_address, envelope.rcpt_tos))):
        try:
            deliver(trigger, mail)
            replies.append(OK)
        except Refused as refusal:
            replies.append(_reply_to(refusal))
    flush_commits()
    return min(replies, key=lambda reply: "425".index(reply[0]), default=NO_SUCH_ADDRESS)


def _reply_to(refusal: Refused) -> str:
    text = " ".join(str(refusal).split())[:300].encode("ascii", "ignore").decode()
    return f"450 4.2.1 {text}" if isinstance(refusal, MailDeferred) else f"550 5.7.1 {text}"
