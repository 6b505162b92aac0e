"""Mail that a machine sent, which a run might answer, and so on for ever."""

import re
from email.utils import parseaddr

from django.conf import settings

from core.web.rate_limit import check_rate_limit
from triggers.callers.keys import digest
from triggers.email.reading import Mail
from triggers.models import Trigger

# For a responder that does not mark its replies: from one sender, on one subject.
MAX_REPLIES = "20/h"

_REPLY_PREFIXES = re.compile(r"(?:(?:re|aw|sv|antw): ?)*")
_AUTO_REPLY_HEADERS = {"x-autoreply", "x-autorespond", "x-autoresponder"}
_LIST_HEADERS = {"list-id", "list-post", "list-unsubscribe"}


def reason_to_ignore(trigger: Trigger, mail: Mail) -> str:
    automatic, precedence = (
        _first_word(mail, "auto-submitted") or "no",
        _first_word(mail, "precedence"),
    )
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
