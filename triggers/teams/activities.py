"""Reading an activity. Not with the SDK's models, whose import would hold up the first answer."""

import re
from datetime import UTC, datetime
from typing import Any

from triggers.callers.admission import HttpRefusal
from triggers.chat_apps.adapter import Click, Message
from triggers.chat_apps.attachments import add_forwarded_quote
from triggers.chat_apps.models import Bot
from triggers.chat_apps.work_queue import store_event
from triggers.teams.adaptive_cards import ACTION, POST, read_values

Activity = dict[str, Any]

BOT_PREFIX = "28:"
FORWARD = "http://schema.skype.com/Forward"


def receive_activity(bot: Bot, activity: Activity) -> None:
    try:
        event = _read_activity(bot, activity)
        stamp = event and activity.get("timestamp")
        sent_at = datetime.fromisoformat(stamp).astimezone(UTC) if stamp else None
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise HttpRefusal(400, "This is not an activity of Teams.") from None
    if event:
        store_event(bot, event, sent_at)


def workspace_id(bot: Bot, tenant: str) -> str:
    """The tenant and the app's id, as Teams gives people and chats other ids for each app."""
    return f"{tenant.lower()} {bot.settings['app_id']}"


def _read_activity(bot: Bot, activity: Activity) -> Message | Click | None:
    # Edits, deletions, reactions and installations are of other types.
    if activity["type"] != "message":
        return None
    sender, conversation = str(activity["from"]["id"]), activity["conversation"]
    if sender.startswith(BOT_PREFIX) or activity["from"].get("role") == "bot":
        return None
    tenant = conversation.get("tenantId") or activity["channelData"]["tenant"]["id"]
    known = (str(activity["id"]), workspace_id(bot, tenant), sender)
    if value := activity.get("value"):
        return Click(*known, str(value[POST]), str(value[ACTION]), read_values(value))
    is_direct = conversation.get("conversationType") == "personal"
    mentions = [
        str(each["text"])
        for each in activity.get("entities") or ()
        if each["type"] == "mention" and each["mentioned"]["id"] == activity["recipient"]["id"]
    ]
    # An app can be allowed to read a whole group chat, where most is not meant for it.
    if not (is_direct or mentions):
        return None
    return Message(
        *known,
        text=_add_forwards(activity, _read_text(activity, mentions[0] if mentions else "")),
        thread=str(conversation["id"]),
        address={"service_url": activity["serviceUrl"], "conversation": str(conversation["id"])},
        is_direct=is_direct,
        is_addressed=True,
        files=_read_files(activity),
    )


def _read_text(activity: Activity, mention: str) -> str:
    text = activity.get("text") or ""
    if mention:
        before, _, after = text.partition(mention)
        text = before + after.lstrip(":, ")
    return re.sub(r"<at>([^<>]*)</at>", r"@\1", text).replace("&nbsp;", " ").strip()


def _add_forwards(activity: Activity, text: str) -> str:
    """A forwarded message may be in the HTML alone."""
    for each in activity.get("attachments") or ():
        html = each.get("content") if each["contentType"] == "text/html" else None
        for quote in _find_forwards(html) if html and FORWARD in html else ():
            if " ".join(quote.split()) not in " ".join(text.split()):
                text = add_forwarded_quote(text, quote)
    return text


def _find_forwards(html: str) -> list[str]:
    # Imported here, since few messages need it.
    from lxml import etree

    page = etree.fromstring(
        f"<div>{html}".encode(errors="replace"), etree.HTMLParser(encoding="utf-8")
    )
    quotes = page.xpath("//blockquote[@itemtype=$kind]", kind=FORWARD)
    return [" ".join(filter(None, map(str.strip, each.xpath(".//text()")))) for each in quotes]


def _read_files(activity: Activity) -> list[dict[str, Any]]:
    # The message itself comes once more, as HTML.
    attached = [e for e in activity.get("attachments") or () if e["contentType"] != "text/html"]
    return [{"name": str(each.get("name") or "a file")} for each in attached]
