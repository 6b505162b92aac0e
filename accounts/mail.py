import logging
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string

from core.errors import Refused

logger = logging.getLogger(__name__)

MAIL_FAILED = "The mail server did not accept the message. The server's log says why."


def can_send_mail() -> bool:
    return settings.EMAIL_BACKEND != "django.core.mail.backends.dummy.EmailBackend"


def send(to: str, subject: str, template: str, **context: Any) -> None:
    """Render `template` and mail it. Raises `Refused` if mail is not set up or was not accepted."""
    if not can_send_mail():
        raise Refused("This Pinkfish cannot send email, because no EMAIL_URL is set.")
    body = render_to_string(template, context)
    # So that no out-of-office reply, and no email trigger, answers it.
    headers = {"Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(" ".join(subject.split()), body, to=[to], headers=headers).send()
    except OSError as error:
        logger.error("Mail could not be sent: %r", error)
        raise Refused(MAIL_FAILED) from error
