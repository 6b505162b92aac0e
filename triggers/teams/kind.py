"""The app package that is uploaded to Teams: a manifest and two icons."""

import json
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

from django import forms
from django.conf import settings
from django.utils.text import Truncator

from core.errors import Refused
from triggers.callers.verification import SigningKeysUnavailable, fetch_keys
from triggers.chat_apps import commands
from triggers.chat_apps.adapter import (
    Address,
    BotSettings,
    Card,
    ChatApp,
    ChatAppRefused,
    Message,
    Person,
    Workspace,
)
from triggers.chat_apps.dedicated_bot import register_app
from triggers.chat_apps.models import Bot
from triggers.kinds import Secret
from triggers.teams import adaptive_cards, markup
from triggers.teams.activities import workspace_id

if TYPE_CHECKING:
    from microsoft_teams.api import TeamsChannelAccount

    from triggers.teams.client import Connector
ICONS = {"color": "color.png", "outline": "outline.png"}
VERSION = "1.17"
MAX_NAME_LENGTH = 30


class Guid(forms.UUIDField):
    default_error_messages = {"invalid": "Enter it as Azure shows it: 36 characters with hyphens."}

    def clean(self, value: Any) -> str:
        return str(super().clean(value and str(value).strip()) or "")


class TeamsSettings(BotSettings):
    """The ids may wait, so that an owner can read the steps first."""

    field_order = ["app_id", "tenant_id"]
    app_id = Guid(
        label="App ID",
        required=False,
        initial="",
        help_text="The Microsoft App ID, under the Azure Bot’s Configuration.",
    )
    tenant_id = Guid(
        label="Tenant ID",
        required=False,
        initial="",
        help_text="The App Tenant ID beside it. The bot answers in this tenant only.",
    )


@register_app
class Teams(ChatApp[Bot]):
    name = "teams"
    label = "Teams"
    form = TeamsSettings
    channel_pattern = r"(?:^|/)(19:[\w.=-]+@thread\.\w+)(?:$|[/?])"
    setup_template = "teams/setup.html"
    secrets = {
        "client_secret": Secret(
            "Client secret", "Under the app’s Certificates & secrets: its Value, not its Secret ID."
        )
    }

    def setup_context(self, bot: Bot) -> dict[str, Any]:
        package = b64encode(app_package(bot)).decode() if bot.settings.get("app_id") else ""
        return {"package": package}

    def check(self, bot: Bot) -> None:
        if not (bot.settings.get("app_id") and bot.settings.get("tenant_id")):
            raise Refused("Enter the app ID and the tenant ID.")

    def parts(self, markdown: str) -> list[str]:
        return markup.to_messages(markdown)

    def fits(self, card: Card) -> bool:
        return adaptive_cards.fits(card)

    def identify(self, bot: Bot) -> Workspace:
        from triggers.teams.client import sign_in  # late, as in `_connector`

        sign_in(bot)
        tenant = bot.settings["tenant_id"]
        return Workspace(workspace_id(bot, tenant), f"Tenant {tenant}", bot.settings["app_id"])

    def test(self, bot: Bot) -> None:
        try:
            fetch_keys(settings.PINKFISH_TEAMS_KEYS_URL)
        except SigningKeysUnavailable:
            raise ChatAppRefused("The keys at PINKFISH_TEAMS_KEYS_URL could not be read.") from None

    def person(self, bot: Bot, thread: Address, person_id: str) -> Person:
        return _read_person(bot, _connector(bot, thread).member(person_id))

    def find_person(self, bot: Bot, thread: Address, email: str) -> Person | None:
        """A bot cannot search the directory: only its conversations."""
        chats = bot.threads.filter(partner__user__email=email).exclude(initiator="")
        if chat := chats.order_by("active_at").last():
            return self.person(bot, chat.address, chat.initiator)
        found = _connector(bot, thread).find_member(email)
        return _read_person(bot, found) if found else None

    def has_left(self, bot: Bot, thread: Address, person_id: str) -> bool:
        return not _connector(bot, thread).has_member(person_id)

    def direct_address(self, bot: Bot, thread: Address, person_id: str) -> Address:
        opened = _connector(bot, thread).open_chat(person_id)
        return {"service_url": thread["service_url"], "conversation": opened}

    def recipient_address(self, bot: Bot, recipient: str) -> Address:
        """A bot learns its service's address, and who people are, only from their messages."""
        served = bot.threads.exclude(address={}).order_by("active_at")
        if recipient.startswith("19:"):
            if thread := served.last():
                return {"service_url": thread.address["service_url"], "conversation": recipient}
            raise ChatAppRefused("Mention the bot in that channel once.")
        if chat := served.filter(partner__user__email=recipient).last():
            return dict(chat.address)
        raise ChatAppRefused("They must be a member, and write to the bot directly once.")

    def acknowledge(self, bot: Bot, message: Message) -> None:
        _connector(bot, message.address).show_typing()

    def send(self, bot: Bot, to: Address, content: str | Card, post_id: str) -> Address:
        return to | {"activity": _connector(bot, to).send(content, post_id)}

    def update(self, bot: Bot, sent: Address, card: Card, post_id: str) -> None:
        _connector(bot, sent).update(sent["activity"], card, post_id)

    def whisper(self, bot: Bot, sent: Address, person_id: str, text: str) -> None:
        shown = markup.as_text(text[: markup.MAX_MARKDOWN_LENGTH])
        try:
            _connector(bot, self.direct_address(bot, sent, person_id)).send(shown)
        except ChatAppRefused:
            # They know the bot from this group chat only. A refusal holds nothing private.
            _connector(bot, sent).send(shown)


def _connector(bot: Bot, place: Address) -> "Connector":
    # The SDK is slow to import, and only a worker with a Teams bot needs it.
    from triggers.teams.client import Connector

    return Connector(bot, place)


def _read_person(bot: Bot, account: "TeamsChannelAccount") -> Person:
    """A tenant can give its people any address, so it is believed only of its own domains."""
    from triggers.teams.client import owns_domain  # late, as in `_connector`

    tenant, email = bot.settings["tenant_id"], account.email or ""
    is_guest = (account.user_role or "").lower() in ("guest", "anonymous")
    is_guest |= "#EXT#" in (account.user_principal_name or "").upper()
    is_colleague = (account.tenant_id or "").lower() == tenant and not is_guest
    domain = email.rpartition("@")[2].lower()
    is_confirmed = is_colleague and "." in domain and owns_domain(tenant, domain)
    return Person(
        id=account.id,
        name=account.name or "",
        email=email,
        is_confirmed=is_confirmed,
        is_linkable=is_colleague,
        is_colleague=is_colleague,
    )


def app_package(bot: Bot) -> bytes:
    packed = BytesIO()
    with ZipFile(packed, "w") as archive:
        archive.writestr("manifest.json", json.dumps(_manifest(bot), indent=2))
        for name in ICONS.values():
            archive.writestr(name, Path(__file__).with_name(name).read_bytes())
    return packed.getvalue()


def _manifest(bot: Bot) -> dict[str, Any]:
    name = Truncator(bot.trigger.target.name if bot.trigger else "Pinkfish").chars(MAX_NAME_LENGTH)
    short = f"Talk to {name}" if bot.trigger else "Talk to your agents, with your own accounts"
    whose = "its owner" if bot.trigger else "whoever speaks to it first in a conversation"
    offered = {commands.NEW_CHAT: "Start a new conversation", commands.STOP: "Stop the run"}
    if not bot.trigger:
        offered[commands.SWITCH_AGENT] = "Choose another agent"
    scopes = ["personal", "team", "groupChat"]
    menu = [{"title": title, "description": text} for title, text in offered.items()]
    links = dict.fromkeys(("websiteUrl", "privacyUrl", "termsOfUseUrl"), settings.PINKFISH_URL)
    return {
        "$schema": (
            f"https://developer.microsoft.com/json-schemas/teams/v{VERSION}/MicrosoftTeams.schema.json"
        ),
        "manifestVersion": VERSION,
        "version": "1.0.0",
        "id": bot.settings["app_id"],
        "developer": {"name": Truncator(bot.organization.name).chars(MAX_NAME_LENGTH), **links},
        "name": {"short": name, "full": f"{name} for Teams"},
        "description": {"short": short, "full": f"This bot uses the accounts of {whose}."},
        "icons": ICONS,
        "accentColor": "#D81B6A",
        "bots": [
            {
                "botId": bot.settings["app_id"],
                "scopes": scopes,
                "commandLists": [{"scopes": scopes, "commands": menu}],
            }
        ],
        "validDomains": [],
    }
