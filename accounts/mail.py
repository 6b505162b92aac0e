import logging
import smtplib
from collections.abc import Sequence
from contextlib import suppress
from email.encoders import encode_base64
from email.mime.base import MIMEBase
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.template.loader import render_to_string

from core.errors import Refused

logger = logging.getLogger(__name__)

MAIL_FAILED = "The mail server did not accept the message. The server's log says why."


class MailFailed(Refused):
    """`is_final`: the server refused it for good. `maybe_done`: it may have taken it even so."""

    def __init__(self, error: OSError, *, was_connected: bool) -> None:
        super().__init__(MAIL_FAILED)
        codes = [code for code, _ in getattr(error, "recipients", {}).values()]
        codes += [error.smtp_code] if isinstance(error, smtplib.SMTPResponseException) else []
        self.is_final = was_connected and any(code >= 500 for code in codes)
        self.maybe_done = was_connected and not codes


def can_send_mail() -> bool:
    return settings.EMAIL_BACKEND != "django.core.mail.backends.dummy.EmailBackend"


def send(
    to: str,
    subject: str,
    template: str,
    files: Sequence[tuple[str, bytes, str]] = (),
    **context: Any,
) -> None:
    """Render `template` and mail it with `files`, each a name, content and media type.

    Raises `MailFailed` if it was not accepted, and `Refused` if mail is not set up.
    """
    if not can_send_mail():
        raise Refused("This Pinkfish cannot send email, because no EMAIL_URL is set.")
    body = render_to_string(template, context)
    # So that no out-of-office reply, and no email trigger, answers it.
    headers = {"Auto-Submitted": "auto-generated"}
    server, was_connected = get_connection(), False
    message = EmailMessage(
        " ".join(subject.split()), body, to=[to], headers=headers, connection=server
    )
    for name, content, media_type in files:
        message.attach(_attachment(name, content, media_type))
    try:
        server.open()
        was_connected = True
        message.send()
    except OSError as error:
        logger.error("Mail could not be sent: %r", error)
        raise MailFailed(error, was_connected=was_connected) from error
    finally:
        with suppress(OSError):
            server.close()


def _attachment(name: str, content: bytes, media_type: str) -> MIMEBase:
    """Byte for byte: Django would change the line ends of text."""
    may_be_encoded = not media_type.startswith(("message/", "multipart/"))
    part = MIMEBase(*(media_type if may_be_encoded else "application/octet-stream").split("/"))
    part.set_payload(content)
    encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=name)
    return part
