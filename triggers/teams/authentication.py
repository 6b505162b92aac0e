"""Whether a request is from Teams, and where a bot's token may go.

The SDK's own validator fetches keys past the outbound guard, and ignores their endorsements.
"""

from typing import Any

import jwt
from django.conf import settings

from accounts.tokens import InvalidToken, parse_bearer
from triggers.callers.admission import HttpRefusal
from triggers.callers.verification import MAX_TOKEN_LENGTH, SigningKeysUnavailable, signing_key
from triggers.chat_apps.adapter import ChatAppRefused
from triggers.chat_apps.bots import note_problem
from triggers.chat_apps.models import Bot

CHANNEL = "msteams"
CLOCK_SKEW_SECONDS = 300


def unauthorized() -> HttpRefusal:
    message = "The token is missing, expired, or not the Bot Framework’s for this bot."
    return HttpRefusal(401, message, {"WWW-Authenticate": "Bearer"})


def signed_service_url(bot: Bot, authorization: str) -> str:
    """The service URL in the request's token. Raises `HttpRefusal` unless that is valid."""
    token, app_id = parse_bearer(authorization), bot.settings.get("app_id")
    if not app_id or len(token) > MAX_TOKEN_LENGTH:
        raise unauthorized()
    try:
        key_id = jwt.get_unverified_header(token)["kid"]
        key = signing_key(settings.PINKFISH_TEAMS_KEYS_URL, key_id)
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, "RS256"),
            algorithms=["RS256"],
            issuer=settings.PINKFISH_TEAMS_ISSUER,
            audience=app_id,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud", "serviceurl"]},
        )
    except SigningKeysUnavailable as error:
        raise HttpRefusal(503, str(error), {"Retry-After": "30"}) from None
    except (jwt.PyJWTError, InvalidToken, KeyError, ValueError):
        raise unauthorized() from None
    if CHANNEL not in key.get("endorsements", ()):
        raise HttpRefusal(403, "The token’s key is not endorsed for Teams.")
    return str(claims["serviceurl"])


def check_origin(bot: Bot, activity: dict[str, Any], service_url: str) -> None:
    # In Web Chat and Direct Line, which every Azure bot starts with, senders name themselves.
    if activity.get("channelId") != CHANNEL:
        raise HttpRefusal(403, "This bot answers only in Teams.")
    if str(activity.get("serviceUrl")).rstrip("/") != service_url.rstrip("/"):
        raise HttpRefusal(403, "The service URL is not the one in the token.")
    try:
        require_allowed_service_url(service_url)
    except ChatAppRefused as error:
        note_problem(bot, error)
        raise HttpRefusal(403, str(error)) from None


def require_allowed_service_url(service_url: str) -> None:
    listed = tuple(each.strip().rstrip("/") + "/" for each in settings.PINKFISH_TEAMS_SERVICE_URLS)
    if not f"{service_url}/".startswith(listed):
        raise ChatAppRefused(
            f"The service URL {service_url[:200]} is not in PINKFISH_TEAMS_SERVICE_URLS."
        )
