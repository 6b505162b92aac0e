"""Reading an activity. Not with the SDK's models, whose import would hold up the first answer."""

import re
from datetime import UTC, datetime
from typing import Any

from triggers.callers.admission import HttpRefusal
from triggers.chat_apps.attachments import with_forwarded
from triggers.chat_apps.content import Click, Message
from triggers.chat_apps.intake import receive
from triggers.chat_apps.models import Bot
from triggers.teams.adaptive_cards import ACTION, POST, values_of

Activity = dict[str, Any]

BOT_PREFIX = "28:"
FORWARD = "http://schema.skype.com/Forward"


def take_activity(bot: Bot, activity: Activity) -> None:
    try:
        event = _read(bot, activity)
        stamp = event and activity.get("timestamp")
        sent_at = datetime.fromisoformat(stamp).astimezone(UTC) if stamp else None
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise HttpRefusal(400, "This is not an activity of Teams.") from None
    if event:
        receive(bot, event, sent_at)


def workspace_of(bot: Bot, tenant: str) -> str:
    """Teams gives people and chats other ids for each app."""
    return f"{tenant.lower()} {bot.settings['app_id']}"


def _read(bot: Bot, activity: Activity) -> Message | Click | None:
    # Edits, deletions, reactions and installations are of other types.
    if activity["type"] != "message":
        return None
    sender, conversation = str(activity["from"]["id"]), activity["conversation"]
    if sender.startswith(BOT_PREFIX) or activity["from"].get("role") == "bot":
        return None
    tenant = conversation.get("tenantId") or activity["channelData"]["tenant"]["id"]
    known = (str(activity["id"]), workspace_of(bot, tenant), sender)
    if value := activity.get("value"):
        return Click(*known, str(value[POST]), str(value[ACTION]), values_of(value))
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
        text=_with_forwards(activity, _as_typed(activity, mentions[0] if mentions else "")),
        thread=str(conversation["id"]),
        address={"service_url": activity["serviceUrl"], "conversation": str(conversation["id"])},
        is_direct=is_direct,
        is_addressed=True,
        files=_files(activity),
    )


def _as_typed(activity: Activity, mention: str) -> str:
    text = activity.get("text") or ""
    if mention:
        before, _, after = text.partition(mention)
        text = before + after.lstrip(":, ")
    return re.sub(r"<at>([^<>]*)</at>", r"@\1", text).replace("&nbsp;", " ").strip()


def _with_forwards(activity: Activity, text: str) -> str:
    """A forwarded message may be in the HTML alone."""
    for each in activity.get("attachments") or ():
        html = each.get("content") if each["contentType"] == "text/html" else None
        for quote in _forwards_in(html) if html and FORWARD in html else ():
            if " ".join(quote.split()) not in " ".join(text.split()):
                text = with_forwarded(text, quote)
    return text


def _forwards_in(html: str) -> list[str]:
    # Imported here, since few messages need it.
    from bs4 import BeautifulSoup

    quotes = BeautifulSoup(html, "lxml").select(f'blockquote[itemtype="{FORWARD}"]')
    return [each.get_text(" ", strip=True) for each in quotes]


def _files(activity: Activity) -> list[dict[str, Any]]:
    # The message itself comes once more, as HTML.
    attached = [e for e in activity.get("attachments") or () if e["contentType"] != "text/html"]
    return [{"name": str(each.get("name") or "a file")} for each in attached]
