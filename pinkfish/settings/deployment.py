"""Where this install keeps things and how it is reached."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured

from core.keys import load_keys
from pinkfish.settings import environment as env
from pinkfish.settings.application import OWN_APPS

DEBUG = False

PINKFISH_DATA_DIR = Path(env.text("PINKFISH_DATA_DIR") or platformdirs.user_data_dir("pinkfish"))
PINKFISH_DATA_DIR = PINKFISH_DATA_DIR.expanduser().resolve()
MEDIA_ROOT = PINKFISH_DATA_DIR / "files"
STORAGES = {
    "default": env.json_object("PINKFISH_STORAGE") or {"BACKEND": "core.disk.FlushedStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

# The operator's word that servers may run by command on a system that cannot confine them.
PINKFISH_UNCONFINED_COMMANDS = env.flag("PINKFISH_UNCONFINED_COMMANDS")

_keys = load_keys(PINKFISH_DATA_DIR)
SECRET_KEY: str = env.text("PINKFISH_SECRET_KEY") or _keys["secret_key"]
# When empty, core.secrets reads them from the data folder, where they can be rotated.
PINKFISH_ENCRYPTION_KEYS: list[str] = env.items("PINKFISH_ENCRYPTION_KEYS")

PINKFISH_URL: str = env.text("PINKFISH_URL", "http://127.0.0.1:8000").rstrip("/")
_url = urlsplit(PINKFISH_URL)
if _url.scheme not in ("http", "https") or not _url.hostname or _url.path:
    raise ImproperlyConfigured(
        "PINKFISH_URL must be like https://agents.example.com, with no path."
    )
_host = f"[{_url.hostname}]" if ":" in _url.hostname else _url.hostname
ALLOWED_HOSTS = [_host, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [PINKFISH_URL]

if _url.scheme == "https":
    # A proxy in front ends TLS, and must set these two headers itself.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    ALLAUTH_TRUSTED_PROXY_COUNT = env.number("PINKFISH_PROXY_COUNT", 1, least=0)
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600

_database: dict[str, Any] = (
    environ.Env.db_url_config(env.text("DATABASE_URL"))
    if env.text("DATABASE_URL")
    else {"ENGINE": "sqlite", "NAME": PINKFISH_DATA_DIR / "pinkfish.sqlite3"}
)
if "sqlite" in _database.get("ENGINE", ""):
    _database["ENGINE"] = "core.db.sqlite"
    _database["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
    }
elif "postgresql" in _database.get("ENGINE", ""):
    _database["ENGINE"] = "core.db.postgres"
    # A cursor that outlives its transaction would not work through a pooler.
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True
    _database["OPTIONS"] = {
        "pool": {
            "min_size": 1,
            "max_size": env.number("PINKFISH_DATABASE_CONNECTIONS", 16, least=4),
            "timeout": 60,
            # Start over, or the pauses between attempts grow to minutes during an outage.
            "reconnect_timeout": 4,
            "reconnect_failed": lambda pool: pool.check(),
        },
        # Notice within half a minute that the server has gone without a word, as in a failover.
        "connect_timeout": 10,
        "keepalives_idle": 15,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        **_database.get("OPTIONS", {}),
    }
else:
    raise ImproperlyConfigured("DATABASE_URL must name a PostgreSQL or SQLite database.")
DATABASES = {"default": _database}

REDIS_URL: str = env.text("REDIS_URL")
if REDIS_URL.lower().startswith("rediss:"):
    # Celery checks nothing unless it is told to. In the URL, every client is told alike.
    _base, _, _query = REDIS_URL.partition("?")
    _tls = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"} | dict(parse_qsl(_query))
    REDIS_URL = f"{_base}?{urlencode(_tls)}"
CHANNEL_LAYERS: dict[str, Any]
CACHES: dict[str, Any]
if REDIS_URL:
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [REDIS_URL], "prefix": "pinkfish"},
        }
    }
    CACHES = {
        "default": {
            "BACKEND": "core.cache.RedisCache",
            "LOCATION": REDIS_URL,
            "OPTIONS": {"socket_connect_timeout": 5, "socket_timeout": 5},
        }
    }
else:
    CHANNEL_LAYERS = {}
    CACHES = {
        "default": {
            "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
            "OPTIONS": {"MAX_ENTRIES": 100_000},
        }
    }
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.01}

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

vars().update(environ.Env.email_url_config(env.text("EMAIL_URL", "dummymail://")))
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL: str = env.text("PINKFISH_FROM_EMAIL", f"Pinkfish <pinkfish@{_url.hostname}>")

PINKFISH_RETENTION_DAYS: int = env.number("PINKFISH_RETENTION_DAYS", 0, least=0)
PINKFISH_METRICS_TOKEN: str = env.text("PINKFISH_METRICS_TOKEN")

_own_level = {"level": env.text("PINKFISH_LOG_LEVEL", "INFO").upper()}
if _own_level["level"] not in logging.getLevelNamesMapping():
    raise ImproperlyConfigured("PINKFISH_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "core.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    # Below WARNING, libraries log addresses and bodies, which can hold secrets.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        **{app.partition(".")[0]: _own_level for app in OWN_APPS},
    },
}
