"""Reading Slack's payloads, which are the same over HTTP and in Socket Mode."""

import re
from datetime import UTC, datetime
from typing import Any

from triggers.callers.admission import HttpRefusal
from triggers.chat_apps.adapter import Click, Message
from triggers.chat_apps.attachments import add_forwarded_quote
from triggers.chat_apps.models import Bot
from triggers.chat_apps.work_queue import store_event
from triggers.slack.blocks import read_values
from triggers.slack.mrkdwn import from_mrkdwn

Payload = dict[str, Any]

# Every other subtype is an edit, a deletion, a bot or a notice.
WRITTEN_BY_PEOPLE = (None, "file_share", "thread_broadcast")


def receive_payload(bot: Bot, payload: Any, *, by_socket: bool = False) -> None:
    try:
        found = _read_payload(bot, payload, by_socket)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, OSError):
        raise HttpRefusal(400, "This is not a payload of Slack’s.") from None
    if found:
        store_event(bot, *found)


def parse_timestamp(ts: str) -> datetime:
    return datetime.fromtimestamp(float(ts), UTC)


def read_message(event: Payload, workspace: str, bot_user: str) -> Message | None:
    """A mention comes as `message` and as `app_mention`. Both give the same `Message`."""
    sender = event.get("user")
    if event.get("subtype") not in WRITTEN_BY_PEOPLE or event.get("bot_id"):
        return None
    if not sender or sender == bot_user:
        return None
    channel, ts = str(event["channel"]), str(event["ts"])
    is_direct = event.get("channel_type") == "im" or channel.startswith("D")
    # In a direct chat the bot answers in line, unless the person has opened a thread.
    root = event.get("thread_ts") or (None if is_direct else ts)
    is_mention = event["type"] == "app_mention"
    me = re.escape(bot_user) or (r"\w+" if is_mention else "(?!)")
    text, mentions = re.subn(rf"<@{me}(\|[^<>]*)?>[:,]? ?", "", event.get("text") or "", count=1)
    text, files = from_mrkdwn(text).strip(), list(event.get("files", ()))
    for each in event.get("attachments") or ():
        # Other attachments are the previews of web pages.
        if each.get("is_share") or each.get("is_msg_unfurl"):
            forwarded = from_mrkdwn(each.get("text") or each.get("fallback") or "")
            text = add_forwarded_quote(text, forwarded, each.get("author_name") or "")
            files += each.get("files") or ()
    return Message(
        id=ts,
        workspace=workspace,
        sender=str(sender),
        text=text,
        thread=f"{channel} {root or ''}",
        address={"channel": channel, "thread_ts": root},
        is_direct=is_direct,
        is_addressed=is_direct or is_mention or mentions > 0,
        files=[read_file(each) for each in files],
    )


def read_file(file: Payload) -> Payload:
    name, url = str(file.get("name") or "a file"), str(file.get("url_private_download", ""))
    unknown = {"id": str(file["id"])} if file.get("file_access") == "check_file_info" else {}
    return {"name": name, "url": url, "size": int(file.get("size", 0)), **unknown}


def _read_payload(
    bot: Bot, payload: Payload, by_socket: bool
) -> tuple[Message | Click, datetime] | None:
    if payload["type"] == "block_actions":
        return _read_click(payload, by_socket)
    event = payload["event"] if payload["type"] == "event_callback" else {}
    if event.get("type") not in ("message", "app_mention") or "edited" in event:
        return None
    # In a Slack Connect channel the outer team may be the sender's. This one is the bot's.
    install = (payload.get("authorizations") or [{}])[0]
    workspace = str(install.get("team_id") or payload["team_id"])
    message = read_message(event, workspace, bot.bot_user or install.get("user_id", ""))
    return (message, parse_timestamp(message.id)) if message else None


def _read_click(payload: Payload, by_socket: bool) -> tuple[Click, datetime] | None:
    action, sender = payload["actions"][0], str(payload["user"]["id"])
    # Slack also reports a link that was opened, and may report a field that was filled in.
    if action["type"] != "button" or "value" not in action:
        return None
    click = Click(
        id=f"{sender} {action['action_ts']}",
        workspace=str(payload["team"]["id"]),
        sender=sender,
        post=str(action["value"]),
        action=str(action["action_id"]),
        values=read_values(payload.get("state", {}).get("values", {})),
        is_verified=by_socket,
    )
    return click, parse_timestamp(action["action_ts"])
