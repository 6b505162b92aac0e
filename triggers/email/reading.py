"""Reading a MIME message into its sender, subject, text and files."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from email.errors import MessageError
from email.message import EmailMessage
from email.parser import BytesParser
from email.policy import EmailPolicy
from email.utils import getaddresses
from itertools import count
from typing import Any

from core.db.fields import storable
from core.errors import Refused
from core.web.uploads import File
from tools.files.encodings import declared_in_markup
from tools.files.reading import read_file
from triggers.email.charsets import decode_text, decode_unlabelled, relabel_header

MAX_MAIL_BYTES = 25_000_000
MAX_LINES = 500_000
MAX_PARTS = 200
MAX_DEPTH = 20
MAX_ATTACHMENTS = 50
MAX_HTML_CHARACTERS = 2_000_000
# The rest of a header is not read, since Python parses one in quadratic time.
MAX_HEADER_CHARACTERS = 2_000

BODY_TYPES = ("text/plain", "text/html")
_TITLE = re.compile(r"<title\b[^<>]*>[^<]*", re.IGNORECASE)


@dataclass(frozen=True)
class Mail:
    sender: str  # in lower case; empty unless From names exactly one address
    subject: str
    text: str
    files: list[File]
    # Header values by lower-case name, and the SMTP sender, which is empty for a bounce.
    headers: dict[str, str]
    return_path: str | None
    # Whether the mail service found that `sender`'s domain passes SPF or DKIM.
    is_vouched_for: bool = False
    raw: bytes = b""  # as it was sent, unless a mail service has taken it apart

    @property
    def message_id(self) -> str:
        return self.headers.get("message-id", "").strip("<> \t\r\n")


class _Policy(EmailPolicy):
    body_label: str | None = None

    def header_fetch_parse(self, name: str, value: str) -> Any:
        if not hasattr(value, "name"):  # not parsed yet
            own = value[:MAX_HEADER_CHARACTERS].encode(errors="surrogateescape")
            value = relabel_header(decode_unlabelled(own, self.body_label))
        elif len(value) > MAX_HEADER_CHARACTERS:
            value = value[:MAX_HEADER_CHARACTERS]
        return super().header_fetch_parse(name, value)


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, MessageError, RecursionError, ValueError):
        # Python's parser raises these on malformed headers. Sending again would not help.
        raise Refused("This mail is malformed and cannot be read.") from None


@_refusing_malformed()
def parse_mail(content: bytes, return_path: str | None, *, is_recoded: bool = False) -> Mail:
    """Parse a raw mail. Raises `Refused` if it is malformed or over a limit.

    `is_recoded`: a mail service has put its 8-bit text into UTF-8, under the old labels.
    """
    made = count(1)

    class Part(EmailMessage):
        depth = 0

        def attach(self, payload: Any) -> None:
            payload.depth = self.depth + 1
            if payload.depth > MAX_DEPTH or next(made) > MAX_PARTS:
                raise Refused(f"A mail may have {MAX_PARTS} parts, nested {MAX_DEPTH} deep.")
            super().attach(payload)

    message: Any = BytesParser(Part, policy=_Policy()).parsebytes(content)
    for part in message.walk() if is_recoded else ():
        encoding = str(part.get("Content-Transfer-Encoding", "")).strip().lower()
        is_plain = encoding not in ("base64", "quoted-printable") and not part.is_multipart()
        if is_plain and not part.get_payload(decode=True).isascii():
            part.set_param("charset", "utf-8")
    return replace(mail_from_message(message, return_path), raw=content)


@_refusing_malformed()
def mail_from_message(message: EmailMessage, return_path: str | None) -> Mail:
    message.policy = _Policy()
    label = next(filter(None, message.get_charsets()), None)
    policy = _Policy(body_label=label)  # type: ignore[call-overload]
    for part in message.walk():
        part.policy = policy
    files = list(_attachments(message))
    if len(files) > MAX_ATTACHMENTS:
        raise Refused(f"A mail may have at most {MAX_ATTACHMENTS} attachments.")
    headers = [(name.lower(), storable(str(value))) for name, value in message.raw_items()]
    authors = getaddresses(
        [value[:MAX_HEADER_CHARACTERS] for name, value in headers if name == "from"][:2]
    )
    senders = [address.lower() for _, address in authors if "@" in address]
    return Mail(
        sender=senders[0] if len(senders) == 1 else "",
        subject=storable(" ".join(message.get("Subject", "").split())),
        text=storable(_body_text(message)),
        files=files,
        headers=dict(reversed(headers)),
        return_path=return_path,
    )


def _is_attachment(part: EmailMessage) -> bool:
    if part.get_content_maintype() == "multipart":
        return False
    is_named = part.is_attachment() or bool(part.get_filename())
    return is_named or part.get_content_type() not in BODY_TYPES


def _attachments(part: Any) -> Iterator[File]:
    if not _is_attachment(part):
        for child in part.iter_parts():
            yield from _attachments(child)
        return
    media_type = part.get_content_type()
    name = part.get_filename() or "attachment" + (mimetypes.guess_extension(media_type) or "")
    if part.is_multipart():  # an attached mail
        yield File(name, b"".join(each.as_bytes() for each in part.get_payload()), media_type)
    else:
        charset = part.get_content_charset()
        declared = f"{media_type}; charset={charset}" if charset else media_type
        yield File(name, part.get_payload(decode=True) or b"", declared)


def _body_text(part: Any) -> str:
    if _is_attachment(part):
        return ""
    if part.is_multipart():
        # Some clients cut the text into a part before and a part after each attachment.
        texts = filter(None, map(_body_text, part.iter_parts()))
        return (
            next(texts, "") if part.get_content_subtype() == "alternative" else "\n\n".join(texts)
        )
    content, label = part.get_payload(decode=True) or b"", part.get_content_charset()
    is_html = part.get_content_subtype() == "html"
    if is_html and not label:
        label = declared_in_markup(content)
    text = decode_text(content, label)
    return _html_to_text(text) if is_html else text.replace("\r\n", "\n").strip()


def _html_to_text(html: str) -> str:
    if len(html) > MAX_HTML_CHARACTERS:
        raise Refused(f"A mail's HTML may have at most {MAX_HTML_CHARACTERS:,} characters.")
    shown = _TITLE.sub("<title>", storable(html))  # which no mail program shows
    return read_file("The mail's HTML", shown.encode(), "text/html", "utf-8").text
