"""Slack's error codes. Apart from `client`, so that catching one does not import the SDK."""

from triggers.chat_apps.adapter import ChatAppRefused

TRANSIENT_CODES = {"fatal_error", "internal_error", "request_timeout", "service_unavailable"}
ADVICE = {
    "invalid_auth": "Copy the token again.",
    "not_allowed_token_type": "A bot token starts with xoxb-, an app-level token with xapp-.",
    "token_revoked": "Install the app again, and enter its new token.",
    "account_inactive": "Install the app again, and enter its new token.",
    "missing_scope": "Paste the manifest again, and reinstall the app.",
    "channel_not_found": "Check the channel’s link, and invite the bot to it.",
    "not_in_channel": "Invite the bot to the channel.",
}


class SlackRefused(ChatAppRefused):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack answered “{code[:100]}”. {ADVICE.get(code, '')}".strip())
        self.code = code
