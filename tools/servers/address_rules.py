"""What an admin set on a tool holds at every server with that address.

Otherwise a member could get round it by adding the server a second time. Rules are copied onto
the tools that follow them, so a call reads only its own tool's row. Only restrictions are
copied.
"""

import ipaddress
import posixpath
import re
import socket
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db.models import Q
from django.dispatch import receiver

from accounts.audit import SYSTEM, Actor, audit
from accounts.models import Member
from approvals.rules import Rule, strictest_rule
from connections.models import Server
from connections.servers import server_moved
from tools.models import AddressRule, Approval, ServerTool, SetBy, default_approval, is_harmless

# One server often answers at both, one for each transport.
_TRANSPORT = re.compile(r"/(mcp|sse)\Z")


@lru_cache(maxsize=4096)
def normalize_address(url: str) -> str:
    """The same text for every spelling of an address; empty for none.

    It errs towards calling two addresses the same, as that can only make a tool stricter. So
    the scheme, the query and the case of the path are left out.
    """
    parts = urlsplit(url)
    if not parts.hostname:
        return ""
    port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    path = re.sub(r";[^/]*", "", unquote(parts.path)).replace("\\", "/").casefold()
    path = posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
    # Percent-encoding can spell a NUL, which PostgreSQL refuses.
    return (_normalize_host(parts.hostname) + port + _TRANSPORT.sub("", path)).replace("\0", "")


def _normalize_host(host: str) -> str:
    host = unquote(host)
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    host = host.rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 10.1 or 0x0a000001
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return "localhost" if host.endswith(".localhost") else host
    number = getattr(number, "ipv4_mapped", None) or number
    return "localhost" if number.is_loopback or number.is_unspecified else str(number)


_STRICTEST_FIRST: list[str] = [Approval.REQUIRED, Approval.PUBLIC, Approval.NONE]

# The tools that an admin or the operator has restricted, on that very server.
_RESTRICTED = ~Q(set_by=SetBy.ADDRESS) & (
    (Q(set_by=SetBy.PERSON) & ~Q(approval=Approval.NONE))
    | Q(enabled=False)
    | Q(approvers__isnull=False)
)


def rebuild_address_rules(server: Server, names: Collection[str] | None = None) -> None:
    """Work out the rules at `server`'s address again, and apply them to the servers there.

    `names` are the tools whose settings changed; by default, those restricted on `server`.
    """
    if not (address := normalize_address(server.url)):
        return
    if names is None:
        names = set(server.tools.filter(_RESTRICTED).values_list("name", flat=True))
    others = Server.objects.filter(organization=server.organization_id).order_by()
    servers = [each for each in others if normalize_address(each.url) == address]
    restricted = defaultdict(list)
    tools = ServerTool.objects.filter(_RESTRICTED, server__in=servers, name__in=names)
    for tool in tools.defer("input_schema", "output_schema").prefetch_related("approvers"):
        restricted[tool.name].append(tool)
    place = {"organization_id": server.organization_id, "address": address}
    AddressRule.objects.filter(name__in=names, **place).delete()
    for name, same in restricted.items():
        rule = AddressRule.objects.create(
            name=name,
            approval=min((each.approval for each in same), key=_STRICTEST_FIRST.index),
            enabled=all(each.enabled for each in same),
            **vars(strictest_rule([each.rule for each in same if each.approval != Approval.NONE])),
            **place,
        )
        rule.approvers.set({member for each in same for member in each.approvers.all()})
    for each in servers:
        apply_address_rules(each)


def apply_address_rules(server: Server) -> None:
    """Give the tools that nobody set on `server` the rules of its address, or else the default.

    A server from the workspace file has what the file says instead.
    """
    found = AddressRule.objects.filter(
        organization=server.organization_id, address=normalize_address(server.url)
    )
    rules = {} if server.declared else {r.name: r for r in found.prefetch_related("approvers")}
    untouched = Q(set_by=SetBy.DEFAULT, enabled=True, approvers=None, name__in=rules)
    followers = server.tools.filter(Q(set_by=SetBy.ADDRESS) | untouched).distinct()
    for tool in followers.prefetch_related("approvers"):
        _apply_rule(tool, rules.get(tool.name))


def _apply_rule(tool: ServerTool, rule: AddressRule | None) -> None:
    asks = rule and rule.approval != Approval.NONE
    terms = rule.rule if rule and asks else Rule()
    if not is_harmless(tool.annotations):
        # It would ask for every call, so a condition would loosen it.
        terms = replace(terms, when="")
    wanted = {
        **vars(terms),
        "approval": rule.approval if rule and asks else default_approval(tool.annotations),
        "enabled": rule.enabled if rule else True,
        "set_by": SetBy.ADDRESS if rule else SetBy.DEFAULT,
    }
    changes: dict[str, Any] = {k: v for k, v in wanted.items() if getattr(tool, k) != v}
    if changes:
        vars(tool).update(changes)
        tool.save(update_fields=list(changes))
        changes |= {name: value for name, value in terms.as_written().items() if name in changes}
    approvers = set(rule.approvers.all() if rule else ())
    if approvers != set(tool.approvers.all()):
        tool.approvers.set(approvers)
        changes["approvers"] = sorted(each.email for each in approvers)
    if changes:
        audit(SYSTEM, "changed", tool, **changes)


@receiver(server_moved)
def apply_rules_of_new_address(actor: Actor, server: Server, former_url: str, **_: Any) -> None:
    address = normalize_address(server.url)
    if address == normalize_address(former_url):
        return
    server.declared = False
    by_admin = not isinstance(actor, Member) or actor.is_admin
    if not by_admin:
        # Until the new address has listed its tools, nothing says that they are harmless.
        server.tools.update(annotations={})
        server.tools.filter(set_by=SetBy.DEFAULT).update(approval=Approval.REQUIRED)
        # What an admin allowed at the former address is no leave for this one.
        ruled = AddressRule.objects.filter(organization=server.organization_id, address=address)
        relaxed = Q(set_by=SetBy.PERSON, approval=Approval.NONE, enabled=True)
        server.tools.filter(relaxed | Q(name__in=ruled.values("name"))).update(set_by=SetBy.ADDRESS)
        server.tools.update(when="")
        if server.new_tool_approval == Server.NewTools.NEVER:
            server.new_tool_approval = Server.NewTools.DESTRUCTIVE
    server.save(update_fields=["declared", "new_tool_approval"])
    if by_admin:
        rebuild_address_rules(server)
    else:
        apply_address_rules(server)
