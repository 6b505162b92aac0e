"""Delivering one mail to one trigger, from SMTP or from a mail service."""

import re
from email.utils import parseaddr
from typing import Any

from django.conf import settings

from approvals.public_links import redact_link_tokens_in_json
from core.errors import Overloaded, Refused
from core.json_values import digest
from core.web.rate_limit import check_rate_limit
from core.web.uploads import File
from tools.embedded.models import UNVERIFIED
from triggers.callers.admission import HttpRefusal, limit_rate
from triggers.email.addresses import is_allowed_sender
from triggers.email.reading import Mail
from triggers.email.sender_verification import DkimKeyUnavailable, is_verified
from triggers.firing.inputs import filter_declared_inputs
from triggers.firing.start import ATTACHMENTS, fire, record_refusal, truncate_with_attachment
from triggers.models import Trigger

INPUTS = ("sender", "subject", "text", ATTACHMENTS, "message_id")
# For a responder that does not mark its replies: from one sender, on one subject.
MAX_REPLIES = "20/h"
_REPLY_PREFIXES = re.compile(r"(?:(?:re|aw|sv|antw): ?)*")
_AUTO_REPLY_HEADERS = {"x-autoreply", "x-autorespond", "x-autoresponder"}
_LIST_HEADERS = {"list-id", "list-post", "list-unsubscribe"}


class MailDeferred(Refused):
    """The sender should keep the mail and deliver it again."""


def require_accepting_mail(trigger: Trigger) -> None:
    if trigger.enabled and trigger.state == Trigger.State.PAUSED:
        raise MailDeferred("This address is paused.")
    if not trigger.is_on:
        raise Refused("This address is switched off.")


def deliver(trigger: Trigger, mail: Mail) -> None:
    """Returns once the mail is a stored run, or was ignored as one that could start a loop."""
    require_accepting_mail(trigger)
    try:
        limit_rate(trigger)
    except HttpRefusal as refusal:
        raise MailDeferred(str(refusal)) from None
    delivery = _delivery_id(mail)
    try:
        is_genuine = _check_sender(trigger, mail)
    except Refused as refusal:
        record_refusal(trigger, str(refusal), mail.sender, delivery)
        raise
    if reason := reason_to_ignore(trigger, mail):
        # Not refused, since a refusal is answered by a bounce.
        return record_refusal(trigger, f"A mail was ignored. {reason}", mail.sender, delivery)
    inputs, files = run_inputs(trigger, mail)
    try:
        fire(
            trigger,
            inputs,
            delivery=delivery,
            files=files,
            started_by=mail.sender,
            sender=mail.sender if is_genuine else "",
            participant=f"{trigger.pk}:{mail.sender}" if is_genuine else UNVERIFIED,
        )
    except Overloaded as refusal:
        raise MailDeferred(str(refusal)) from refusal


def _check_sender(trigger: Trigger, mail: Mail) -> bool:
    """Whether From is verified. A trigger that lists its senders refuses any other mail."""
    allowed = trigger.settings["senders"]
    if not is_allowed_sender(mail.sender, allowed):
        raise Refused("This sender is not allowed to write to this address.")
    try:
        is_genuine = is_verified(mail)
    except DkimKeyUnavailable:
        if allowed:
            raise MailDeferred("DNS did not answer, so the sender could not be verified.") from None
        return False
    if allowed and not is_genuine:
        raise Refused(
            "The sender may be forged: the mail has no DKIM signature of its domain that could be "
            "verified, and no mail service reported that it passed SPF or DKIM."
        )
    return is_genuine


def run_inputs(trigger: Trigger, mail: Mail) -> tuple[dict[str, Any], list[File]]:
    # Someone may forward a request for approval, whose link no model may see.
    subject, text = redact_link_tokens_in_json([mail.subject, mail.text])
    text, whole = truncate_with_attachment(text, "whole-mail.txt")
    files = [*mail.files, *whole]
    if trigger.agent_id:
        letter = f"An email arrived.\nFrom: {mail.sender}\nSubject: {subject}\n\n{text}"
        return {"message": f"{trigger.settings['message']}\n\n{letter}".strip()}, files
    values: tuple[Any, ...] = (mail.sender, subject, text, [], mail.message_id)
    return filter_declared_inputs(trigger, dict(zip(INPUTS, values, strict=True))), files


def _delivery_id(mail: Mail) -> str:
    """Without a Message-ID, only its date tells a mail that is sent again from a new one."""
    if mail.message_id or "date" not in mail.headers:
        return mail.message_id
    files = [(each.name, len(each.content)) for each in mail.files]
    return digest(mail.headers["date"], mail.sender, mail.subject, mail.text, files)


def reason_to_ignore(trigger: Trigger, mail: Mail) -> str:
    """Empty unless a machine sent the mail, which a run might answer, and so on for ever."""
    automatic = _first_word(mail, "auto-submitted") or "no"
    precedence = _first_word(mail, "precedence")
    if mail.sender == parseaddr(settings.DEFAULT_FROM_EMAIL)[1].lower():
        return "Pinkfish sent it."
    if (
        automatic == "auto-replied"
        or precedence == "auto_reply"
        or (automatic != "no" and "in-reply-to" in mail.headers)
        or _AUTO_REPLY_HEADERS & mail.headers.keys()
    ):
        return "It is an automatic reply."
    if (
        mail.return_path in ("", "<>")
        or mail.sender.startswith("mailer-daemon@")
        or _first_word(mail, "content-type") == "multipart/report"
    ):
        return "It is a bounce or a receipt."
    is_bulk = precedence in ("bulk", "list", "junk") or _LIST_HEADERS & mail.headers.keys()
    if (is_bulk or automatic != "no") and not trigger.settings["bulk"]:
        return "It is a notification, or comes from a list."
    return "Its sender keeps replying on this subject." if _keeps_replying(trigger, mail) else ""


def _first_word(mail: Mail, header: str) -> str:
    return re.split(r"[\s;(]", mail.headers.get(header, "").strip().lower(), maxsplit=1)[0]


def _keeps_replying(trigger: Trigger, mail: Mail) -> bool:
    subject = mail.subject.lower()
    topic = _REPLY_PREFIXES.sub("", subject, count=1)
    if topic == subject and "in-reply-to" not in mail.headers:
        return False
    return bool(
        check_rate_limit(f"replies:{digest(str(trigger.pk), mail.sender, topic)}", MAX_REPLIES)
    )
