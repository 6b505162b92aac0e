"""Which IP addresses an outbound request may go to."""

import ipaddress
from enum import StrEnum

from django.conf import settings

NAT64 = ipaddress.ip_network("64:ff9b::/96")
GLOBAL_UNICAST_V6 = ipaddress.ip_network("2000::/3")
# Not on the internet, though `is_global` says so in some or all versions of Python.
ALSO_INTERNAL = [
    ipaddress.ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2002::/16", "3fff::/20")
]


class AllowList(StrEnum):
    """The setting that names the private addresses which a request may reach."""

    # For a server, model or provider that someone set up.
    OUTBOUND = "PINKFISH_OUTBOUND_ALLOW"
    # For a URL that a model or a caller chose.
    FETCH = "PINKFISH_FETCH_ALLOW"

    @property
    def entries(self) -> tuple[str, ...]:
        return tuple(getattr(settings, self.value))


def may_connect(host: str, address: str, allow: AllowList = AllowList.OUTBOUND) -> bool:
    """Whether a socket may be opened to `address`, the IP address that `host` resolved to."""
    ip = _parse_address(address)
    for entry in allow.entries:
        try:
            if ip in ipaddress.ip_network(entry.strip(" []"), strict=False):
                return True
        except ValueError:
            if entry.strip(" .").lower() == host.rstrip(".").lower():
                return True
    return is_public(address)


def is_public(address: str) -> bool:
    ip = _parse_address(address)
    return (
        ip.is_global
        and not ip.is_multicast
        and (ip.version == 4 or ip in GLOBAL_UNICAST_V6)
        and not any(ip in network for network in ALSO_INTERNAL)
    )


def _parse_address(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address) and (ip.ipv4_mapped or ip in NAT64):
        return ipaddress.IPv4Address(ip.packed[-4:])
    return ip
