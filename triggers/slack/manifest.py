"""The app that a bot needs in Slack."""

import json
from typing import Any

from django.utils.text import Truncator, slugify

from triggers.chat_apps.models import Bot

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
EVENTS = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]
MAX_NAME_LENGTH = 35


def manifest(bot: Bot, *, socket_mode: bool) -> str:
    name = Truncator(bot.trigger.target.name if bot.trigger else "Pinkfish").chars(MAX_NAME_LENGTH)
    address = {} if socket_mode else {"request_url": bot.endpoint}
    document: dict[str, Any] = {
        "display_information": {"name": name},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": slugify(name) or "agent", "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": SCOPES}},
        "settings": {
            "event_subscriptions": {**address, "bot_events": EVENTS},
            "interactivity": {"is_enabled": True, **address},
            "org_deploy_enabled": False,
            "socket_mode_enabled": socket_mode,
            "token_rotation_enabled": False,
        },
    }
    return json.dumps(document, indent=2, ensure_ascii=False)
