"""The MCP servers that vendors host themselves, ready to be added."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import yaml


@dataclass(frozen=True)
class Vendor:
    slug: str
    name: str
    description: str
    url: str
    auth: Literal["oauth", "api_key", "none"]
    steps: tuple[str, ...]
    source: str
    # The vendor has no dynamic registration, so an admin must register an OAuth client there.
    needs_registered_client: bool = False
    # Empty means: ask for what the server advertises.
    scopes: tuple[str, ...] = ()
    # Exceptions to MCP's rules for OAuth, as in `ProviderExceptions`.
    issuer: str = ""
    assume_pkce: bool = False
    # What the vendor's documentation does not confirm, if anything.
    unconfirmed: str = ""


@cache
def vendors() -> tuple[Vendor, ...]:
    entries = yaml.safe_load(Path(__file__).with_name("vendors.yaml").read_bytes())
    return tuple(
        Vendor(**entry | {key: tuple(entry.get(key, ())) for key in ("steps", "scopes")})
        for entry in entries
    )


def vendor_with_url(url: str) -> Vendor | None:
    return next((each for each in vendors() if each.url == url), None)
