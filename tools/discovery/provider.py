"""The provider of the two discovery tools. They can be called, but no builder chooses them."""

from collections.abc import Collection

from accounts.models import Member
from tools.catalog import Provider, Tool, Toolset

DISCOVER, DETAILS = "capabilities_discover", "capability_details"


def discovery_tools() -> dict[str, Tool]:
    # Loaded on first use, which keeps NumPy out of start-up.
    from tools.discovery.services import capabilities, capability

    return {DISCOVER: capabilities.tools["discover"], DETAILS: capability.tools["details"]}


class DiscoveryTools(Provider):
    kind = "discovery"

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        return []

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        name = f"{prefix}_{own_name}"
        return discovery_tools()[name] if name in (DISCOVER, DETAILS) else None
