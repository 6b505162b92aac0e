"""The app that a bot needs in Slack."""

import json
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.text import Truncator, slugify

from core.errors import Refused
from triggers.chat_apps.adapter import (
    Address,
    Card,
    ChatApp,
    ChatAppRefused,
    Message,
    Person,
    Workspace,
)
from triggers.chat_apps.dedicated_bot import register_app
from triggers.chat_apps.markdown import split_message
from triggers.chat_apps.models import Bot
from triggers.kinds import Secret
from triggers.slack import blocks
from triggers.slack.errors import SlackRefused
from triggers.slack.events import parse_timestamp, read_file, read_message
from triggers.slack.mrkdwn import escape, to_mrkdwn

# Slack cuts a longer text up by itself, wherever that falls.
MAX_MESSAGE_LENGTH = 3900
# Slack gives an event up after a day, and Pinkfish remembers it for two.
MAX_MESSAGE_AGE = timedelta(hours=25)
CLOCK_SKEW = timedelta(minutes=5)
# Fetching a link's preview would hand its address, and whatever a model hid in it, to its host.
NO_PREVIEWS_OR_MENTIONS = {
    "unfurl_links": False,
    "unfurl_media": False,
    "link_names": False,
    "parse": "none",
}
SCOPES = [
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "files:read",
    "groups:history",
    "im:history",
    "im:write",
    "mpim:history",
    "reactions:write",
    "users:read",
    "users:read.email",
]
# Only a trigger that sends files needs it, so the connection test does not.
UPLOAD_SCOPE = "files:write"
EVENTS = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]
MAX_NAME_LENGTH = 35


@register_app
class Slack(ChatApp[Bot]):
    name = "slack"
    label = "Slack"
    setup_template = "slack/setup.html"
    confirms_messages = True
    takes_files = True
    channel_pattern = r"(?:^|/)([CG][A-Z0-9]{6,20})(?:$|[/?])"
    secrets = {
        "bot_token": Secret("Bot token", "Under OAuth & Permissions. It starts with xoxb-."),
        "signing_secret": Secret(
            "Signing secret", "Under Basic Information. Socket Mode needs none.", required=False
        ),
        "app_token": Secret(
            "App-level token",
            "Only for Socket Mode. Make one with the scope connections:write under Basic "
            "Information. It starts with xapp-.",
            required=False,
        ),
    }

    def setup_context(self, bot: Bot) -> dict[str, Any]:
        choices = [
            ("manifest", "If Slack can reach this Pinkfish over HTTPS", False),
            ("Socket Mode manifest", "For Socket Mode, which needs no public address", True),
        ]
        manifests = [
            {"name": name, "when": when, "text": manifest(bot, socket_mode=socket_mode)}
            for name, when, socket_mode in choices
        ]
        return {"manifests": manifests}

    def check(self, bot: Bot) -> None:
        if not bot.secrets().keys() & {"signing_secret", "app_token"}:
            raise Refused("Enter the signing secret or, for Socket Mode, an app-level token.")

    def parts(self, markdown: str) -> list[str]:
        return split_message(to_mrkdwn(markdown), MAX_MESSAGE_LENGTH)

    def fits(self, card: Card) -> bool:
        return blocks.fits(card)

    def verifies_clicks(self, bot: Bot) -> bool:
        """Only Slack can write to its own socket."""
        return "app_token" in bot.secrets()

    def identify(self, bot: Bot) -> Workspace:
        me = call(bot, "auth_test")
        # With a person's token, what others wrote to that person would pass for messages to a bot.
        if not bot.secrets()["bot_token"].startswith("xoxb-"):
            raise ChatAppRefused("That is a person’s token. A bot token starts with xoxb-.")
        return Workspace(me.get("team_id", ""), me.get("team", ""), me.get("user_id", ""))

    def test(self, bot: Bot) -> None:
        granted = call(bot, "auth_test").headers.get("X-OAuth-Scopes")
        held = granted.replace(",", " ").split() if granted else SCOPES
        if missing := ", ".join(each for each in SCOPES if each not in held):
            raise ChatAppRefused(
                f"The app lacks {missing}. Paste the manifest again, and reinstall it."
            )
        if app_token := bot.secrets().get("app_token"):
            call(bot, "apps_connections_open", app_token=app_token)

    def confirm(self, bot: Bot, message: Message) -> Message | None:
        """The admin who entered the signing secret could sign a message in anyone's name."""
        if timezone.now() - parse_timestamp(message.id) > MAX_MESSAGE_AGE:
            return None
        for each in _read_history(bot, message.address, message.id, latest=message.id):
            if each["ts"] == message.id:
                event = each | {"channel": message.address["channel"]}
                if each.get("thread_ts") == message.id:
                    del event["thread_ts"]  # it has gained replies since
                found = read_message(event, bot.workspace, bot.bot_user)
                return found if found and found.thread == message.thread else None
        return None

    def person(self, bot: Bot, thread: Address, person_id: str) -> Person:
        return _read_person(
            bot, {"id": person_id} | call(bot, "users_info", user=person_id)["user"]
        )

    def find_person(self, bot: Bot, thread: Address, email: str) -> Person | None:
        try:
            return _read_person(bot, call(bot, "users_lookupByEmail", email=email)["user"])
        except SlackRefused as error:
            if error.code == "users_not_found":
                return None
            raise

    def has_left(self, bot: Bot, thread: Address, person_id: str) -> bool:
        """The workspace. The bot has no scope to ask who is in a channel."""
        return bool(call(bot, "users_info", user=person_id)["user"].get("deleted"))

    def direct_address(self, bot: Bot, thread: Address, person_id: str) -> Address:
        opened = call(bot, "conversations_open", users=person_id)
        return {"channel": opened["channel"]["id"], "thread_ts": None}

    def recipient_address(self, bot: Bot, recipient: str) -> Address:
        if "@" not in recipient:
            return {"channel": recipient, "thread_ts": None}
        if (person := self.find_person(bot, {}, recipient)) is None or not person.is_linkable:
            raise ChatAppRefused("Nobody in the Slack workspace has this address.")
        return self.direct_address(bot, {}, person.id)

    def upload(self, bot: Bot, to: Address, name: str, content: bytes) -> None:
        from triggers.slack.client import upload  # late, as in `call`

        upload(bot, to["channel"], name, content)

    def describe_file(self, bot: Bot, file: dict[str, Any]) -> dict[str, Any]:
        """In a Slack Connect channel, an event has no more than a file's id."""
        return read_file(call(bot, "files_info", file=file["id"])["file"]) if "id" in file else file

    def download(self, bot: Bot, file: dict[str, Any], max_bytes: int) -> bytes | None:
        from triggers.slack.client import download  # late, as in `call`

        return download(bot, file["url"], file["size"]) if 0 < file["size"] <= max_bytes else None

    def acknowledge(self, bot: Bot, message: Message) -> None:
        channel = message.address["channel"]
        call(bot, "reactions_add", channel=channel, timestamp=message.id, name="eyes")

    def send(self, bot: Bot, to: Address, content: str | Card, post_id: str) -> Address:
        shown = {"text": content} if isinstance(content, str) else _card_arguments(content, post_id)
        mark = {"event_type": "pinkfish_post", "event_payload": {"id": post_id}}
        sent = call(
            bot, "chat_postMessage", **to, **shown, **NO_PREVIEWS_OR_MENTIONS, metadata=mark
        )
        return to | {"ts": sent["ts"]}

    def find_sent(self, bot: Bot, to: Address, post_id: str, since: datetime) -> Address | None:
        for each in _read_history(bot, to, f"{(since - CLOCK_SKEW).timestamp():.6f}"):
            if each.get("metadata", {}).get("event_payload", {}).get("id") == post_id:
                return to | {"ts": each["ts"]}
        return None

    def update(self, bot: Bot, sent: Address, card: Card, post_id: str) -> None:
        where = {"channel": sent["channel"], "ts": sent["ts"]}
        call(bot, "chat_update", **where, **_card_arguments(card, post_id), parse="none")

    def whisper(self, bot: Bot, sent: Address, person_id: str, text: str) -> None:
        where = {"channel": sent["channel"], "thread_ts": sent["thread_ts"]}
        shown = escape(text[:MAX_MESSAGE_LENGTH])
        call(bot, "chat_postEphemeral", **where, user=person_id, text=shown, parse="none")


def call(bot: Bot, method: str, **arguments: Any) -> Any:
    # Commands that never reach Slack are spared the import of its SDK.
    from triggers.slack import client

    return client.call(bot, method, **arguments)


def _card_arguments(card: Card, post_id: str) -> dict[str, Any]:
    """`text` is what a notification shows."""
    return {"text": escape(card.title), "blocks": blocks.render_blocks(card, post_id)}


def _read_history(bot: Bot, place: Address, oldest: str, latest: str | None = None) -> list[Any]:
    span = {"oldest": oldest, "latest": latest, "inclusive": True, "limit": 999}
    wanted = {"channel": place["channel"], "include_all_metadata": True, **span}
    if place["thread_ts"]:
        answer = call(bot, "conversations_replies", ts=place["thread_ts"], **wanted)
    else:
        answer = call(bot, "conversations_history", **wanted)
    return list(answer.get("messages", ()))


def _read_person(bot: Bot, user: dict[str, Any]) -> Person:
    """Another workspace, as in a Slack Connect channel, can give its people any address."""
    workspaces = [user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ())]
    is_ours = bot.workspace in workspaces and not (user.get("is_stranger") or user.get("deleted"))
    is_guest = user.get("is_restricted") or user.get("is_ultra_restricted")
    confirmed = user.get("is_email_confirmed")
    email = "" if confirmed is False else (user.get("profile") or {}).get("email")
    return Person(
        id=user["id"],
        name=user.get("real_name") or user.get("name") or "",
        email=email or "",
        is_confirmed=is_ours and confirmed is True,
        is_linkable=is_ours,
        is_colleague=is_ours and not is_guest,
        is_bot=bool(user.get("is_bot")) or user["id"] == "USLACKBOT",
    )


def manifest(bot: Bot, *, socket_mode: bool) -> str:
    name = Truncator(bot.trigger.target.name if bot.trigger else "Pinkfish").chars(MAX_NAME_LENGTH)
    address = {} if socket_mode else {"request_url": bot.endpoint}
    document: dict[str, Any] = {
        "display_information": {"name": name},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": slugify(name) or "agent", "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": [*SCOPES, UPLOAD_SCOPE]}},
        "settings": {
            "event_subscriptions": {**address, "bot_events": EVENTS},
            "interactivity": {"is_enabled": True, **address},
            "org_deploy_enabled": False,
            "socket_mode_enabled": socket_mode,
            "token_rotation_enabled": False,
        },
    }
    return json.dumps(document, indent=2, ensure_ascii=False)
