"""Honouring Retry-After across all of a bot's threads."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.cache import cache

from triggers.chat_apps.adapter import ChatAppUnavailable
from triggers.chat_apps.models import Bot

DEFAULT_WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 3600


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
