"""The gateway's addresses as OAuth resources (RFC 8707 and 9728)."""

import re
from urllib.parse import urlsplit

from django.conf import settings

from accounts.models.tokens import Scope
from gateway.models import SETS

_ADDRESS = re.compile(rf"(/({SETS})?[a-z0-9-]{{1,100}})?")


def is_address(path: str) -> bool:
    """By its shape alone, so that a stranger learns no server's name. Empty stands for all."""
    return bool(_ADDRESS.fullmatch(path))


def address_of(resource: str) -> str | None:
    """The path of a `resource` parameter. None if it names anything but this gateway."""
    try:
        asked = urlsplit(resource)
    except ValueError:
        return None
    path = asked.path.removesuffix("/")
    is_ours = _origin(resource) == _origin(settings.PINKFISH_URL) and not asked.fragment
    return path if is_ours and is_address(path) else None


def challenge(address: str, has_token: bool) -> str:
    """The WWW-Authenticate header that tells a client at `address` where to sign in."""
    metadata = f"{settings.PINKFISH_URL}/.well-known/oauth-protected-resource{address}"
    error = ', error="invalid_token"' if has_token else ""
    return f'Bearer resource_metadata="{metadata}", scope="{Scope.GATEWAY}"{error}'


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
