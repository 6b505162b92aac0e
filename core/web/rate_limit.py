"""PINKFISH_RATE_LIMIT, counted in Django's cache so that processes that share it agree."""

import math
import re
import time
from functools import lru_cache

from django.conf import settings
from django.core.cache import cache
from django.core.exceptions import ImproperlyConfigured

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_RATE = re.compile(r"([1-9]\d*)/(s|sec|second|m|min|minute|h|hour|d|day)")


@lru_cache
def parse_rate(rate: str) -> tuple[int, int]:
    """Requests and seconds: `600/m` is (600, 60)."""
    match = _RATE.fullmatch(rate.replace(" ", "").lower())
    if match is None:
        raise ImproperlyConfigured(f"Write PINKFISH_RATE_LIMIT like 600/m, not “{rate}”.")
    return int(match[1]), SECONDS[match[2][0]]


def check_rate_limit(key: str, rate: str = "") -> int | None:
    """Count a request of `key`. Past the limit, returns the seconds until it may try again."""
    allowed, period = parse_rate(rate or settings.PINKFISH_RATE_LIMIT)
    counter, window_end = f"rate:{key}", f"rate-end:{key}"
    try:
        count = cache.incr(counter)
    except ValueError:
        count = 1 if cache.add(counter, 1, period) else cache.incr(counter)
    if count == 1:
        # Redis recreates a counter that expires in the middle of `incr`, but without its expiry.
        cache.touch(counter, period)
        cache.set(window_end, time.time() + period, period)
    if count <= allowed:
        return None
    now = time.time()
    return max(1, math.ceil(cache.get(window_end, now + period) - now))
