"""Installing, testing, pacing and removing bots. Callers have checked who may."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.core.cache import cache
from django.db import transaction
from django.utils import timezone

from accounts.audit import Actor, audit
from accounts.models import Organization
from core.db.fields import storable
from core.errors import Refused
from core.secrets import seal
from triggers.chat_apps.adapter import ChatAppError, ChatAppUnavailable
from triggers.chat_apps.models import Bot, Incoming
from triggers.chat_apps.repliers import withdraw_requests

DEFAULT_WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 3600


def shared_bot(organization: Organization, app_name: str) -> Bot:
    """The organization's shared bot for the app, or an unsaved one if none is installed."""
    installed = organization.bots.filter(app_name=app_name, trigger=None).first()
    return installed or Bot(organization=organization, app_name=app_name)


@transaction.atomic
def save_shared_bot(
    actor: Actor, bot: Bot, settings: dict[str, Any], secrets: Mapping[str, str]
) -> None:
    """A secret that is not in `secrets` stays, and an empty one is removed."""
    merged = {name: value for name, value in (bot.secrets() | dict(secrets)).items() if value}
    for name, secret in bot.app.secrets.items():
        if secret.required and name not in merged:
            raise Refused(f"“{secret.label}” is not set.")
    bot.shared_settings, bot.sealed_secrets = settings, seal(json.dumps(merged))
    bot.app.check(bot)
    is_new = bot._state.adding
    bot.save(update_fields=None if is_new else ["shared_settings", "sealed_secrets"])
    audit(actor, "installed" if is_new else "changed", bot, **settings, secrets=sorted(secrets))


@transaction.atomic
def switch_shared_bot(actor: Actor, bot: Bot, enabled: bool) -> None:
    if Bot.objects.filter(pk=bot.pk, enabled=not enabled).update(enabled=enabled):
        audit(actor, "switched_on" if enabled else "switched_off", bot)
    bot.enabled = enabled


@transaction.atomic
def remove_shared_bot(actor: Actor, bot: Bot) -> None:
    audit(actor, "removed", bot)
    withdraw_requests(Incoming.objects.filter(thread__bot=bot))
    bot.delete()


def check_bot(actor: Actor, bot: Bot) -> str:
    """The connection test. Returns what to tell the person, or raises `Refused`."""
    try:
        _identify(bot)
        bot.app.test(bot)
    except ChatAppError as error:
        note_problem(bot, error)
        audit(actor, "tested", bot, worked=False)
        raise Refused(f"The test failed. {error}") from None
    _update_bot(bot, problem="", problem_at=None)
    audit(actor, "tested", bot, worked=True)
    return f"The bot is connected to “{bot.workspace_name}”."


def ensure_identified(bot: Bot) -> None:
    if bot.identified != bot.fingerprint:
        _identify(bot)


def note_problem(bot: Bot, error: Exception) -> None:
    _update_bot(bot, problem=storable(str(error)), problem_at=timezone.now())


def _identify(bot: Bot) -> None:
    found = bot.app.identify(bot)
    with transaction.atomic():
        if bot.workspace not in ("", found.id):
            # The same ids mean other people and places there.
            bot.threads.exclude(initiator="").delete()
        names = {"workspace_name": storable(found.name), "bot_user": found.bot_user}
        _update_bot(bot, identified=bot.fingerprint, workspace=found.id, **names)


def _update_bot(bot: Bot, **fields: Any) -> None:
    Bot.objects.filter(pk=bot.pk).update(**fields)
    vars(bot).update(fields)


def rate_limit_error(label: str, retry_after: str) -> ChatAppUnavailable:
    is_given = retry_after.isdecimal()
    seconds = min(int(retry_after[:9]), MAX_WAIT_SECONDS) if is_given else DEFAULT_WAIT_SECONDS
    return ChatAppUnavailable(f"{label} asked Pinkfish to slow down.", max(seconds, 1))


@contextmanager
def honour_rate_limit(bot: Bot, method: str = "") -> Iterator[None]:
    """Raises `ChatAppUnavailable` on entry, until the wait that the app last asked for is over."""
    name = f"chat-wait:{bot.pk}:{method}"
    if (seconds := cache.get(name, 0) - time.time()) > 0:
        raise rate_limit_error(bot.app.label, str(math.ceil(seconds)))
    try:
        yield
    except ChatAppUnavailable as error:
        if error.seconds:
            cache.set(name, time.time() + error.seconds, math.ceil(error.seconds))
        raise
