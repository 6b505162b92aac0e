"""Django's Redis cache, with one pool of connections for the whole process."""

from typing import Any

from django.core.cache.backends import redis

_clients: dict[tuple[str, ...], redis.RedisCacheClient] = {}


class RedisCache(redis.RedisCache):
    """Django makes a cache for each request and task, and each would connect to Redis anew."""

    def __init__(self, server: str, params: dict[str, Any]) -> None:
        super().__init__(server, params)
        self._cache = _clients.setdefault((server, repr(params)), self._cache)
