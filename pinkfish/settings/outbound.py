"""Where outbound requests may go, and by which way."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from pinkfish.settings import environment as env


def _proxy() -> str:
    given = env.text("PINKFISH_OUTBOUND_PROXY")
    try:
        address = urlsplit(given)
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if given and not is_valid:
        raise ImproperlyConfigured("Write PINKFISH_OUTBOUND_PROXY like http://proxy.internal:3128.")
    return given


PINKFISH_OUTBOUND_ALLOW = env.items("PINKFISH_OUTBOUND_ALLOW")
PINKFISH_FETCH_ALLOW = env.items("PINKFISH_FETCH_ALLOW")
PINKFISH_OUTBOUND_PROXY = _proxy()
PINKFISH_OUTBOUND_PROXY_DOMAINS = env.items("PINKFISH_OUTBOUND_PROXY_DOMAINS")
