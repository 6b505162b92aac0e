"""What an admin set on a tool holds at every server with that address.

Otherwise a member could get round it by adding the server a second time. Rules are copied onto
the tools that follow them, so a call reads only its own tool's row. Only restrictions are
copied. A REST API's rules go by method and path, across the base addresses of one host.
"""

import ipaddress
import posixpath
import re
import socket
from collections import defaultdict
from collections.abc import Collection, Sequence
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
from connections.rest.description import PLACEHOLDER
from connections.servers import server_moved
from core.errors import Refused
from tools.models import (
    AddressRule,
    Approval,
    ServerTool,
    SetBy,
    ToolSetting,
    default_approval,
    is_harmless,
)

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
    | ~Q(destinations=[])
)
_UNTOUCHED = Q(set_by=SetBy.DEFAULT, enabled=True, approvers=None, destinations=[])


def request_address(base: str, operation: dict[str, Any]) -> str:
    """The method and address of an API's operation, with `{}` for each argument."""
    path = PLACEHOLDER.sub("{}", operation["path"])
    address = normalize_address(re.split("[?#]", base)[0].rstrip("/") + path) if base else ""
    return f"{operation['method'].replace('HEAD', 'GET')} {address}"


def _place_of(url: str, tool: ServerTool) -> tuple[str, str]:
    """The `address` and `name` of its rule. Whoever describes an API chooses names, so none."""
    if tool.operation:
        return request_address(url, tool.operation), ""
    return normalize_address(url), tool.name


def _host_of(url: str) -> str:
    return normalize_address(url).partition("/")[0]


def rebuild_address_rules(server: Server, names: Collection[str] | None = None) -> None:
    """Work out the rules at `server`'s address again, and apply them to the servers there.

    `names` are the tools whose settings changed; by default, those restricted on `server`.
    """
    if not (host := _host_of(server.url)):
        return
    changed = server.tools.filter(_RESTRICTED if names is None else Q(name__in=names))
    places = {
        _place_of(server.url, tool) for tool in changed if tool.operation or not server.openapi
    }
    others = Server.objects.filter(organization=server.organization_id).order_by()
    own = normalize_address(server.url)
    servers = {
        each.pk: each
        for each in others
        if normalize_address(each.url) == own or (each.openapi and _host_of(each.url) == host)
    }
    restricted = defaultdict(list)
    is_alike = ~Q(server__openapi="") if server.openapi else Q(name__in=[n for _, n in places])
    tools = ServerTool.objects.filter(_RESTRICTED, is_alike, server__in=servers)
    for tool in tools.defer("input_schema", "output_schema").prefetch_related("approvers"):
        restricted[_place_of(servers[tool.server_id].url, tool)].append(tool)
    for address, name in places:
        place = {"organization_id": server.organization_id, "address": address, "name": name}
        AddressRule.objects.filter(**place).delete()
        if same := restricted[address, name]:
            rule = AddressRule.objects.create(
                approval=_strictest_approval(same),
                enabled=all(each.enabled for each in same),
                destinations=_all_destinations(same),
                **vars(_strictest_terms(same)),
                **place,
            )
            rule.approvers.set(_all_approvers(same))
    for each in servers.values():
        apply_address_rules(each)


def _strictest_approval(settings: Sequence[ToolSetting]) -> str:
    approvals = (each.approval for each in settings)
    return min(approvals, key=_STRICTEST_FIRST.index, default=Approval.NONE)


def _strictest_terms(settings: Sequence[ToolSetting]) -> Rule:
    return strictest_rule([each.rule for each in settings if each.approval != Approval.NONE])


def _all_destinations(settings: Sequence[ToolSetting]) -> list[str]:
    return sorted({name for each in settings for name in each.destinations})


def _all_approvers(settings: Sequence[ToolSetting]) -> set[Member]:
    return {member for each in settings for member in each.approvers.all()}


def _rules_by_tool(server: Server) -> dict[str, list[AddressRule]]:
    """By name, the rules that bear on each of the server's tools that has any."""
    if not server.openapi:
        address = normalize_address(server.url)
        found = AddressRule.objects.filter(organization=server.organization_id, address=address)
        return {rule.name: [rule] for rule in found.prefetch_related("approvers")}
    if not (rules := _request_rules(server)):
        return {}
    return {
        name: reached
        for name, operation in server.tools.values_list("name", "operation")
        if operation and (reached := _reached(request_address(server.url, operation), rules))
    }


_RequestRules = list[tuple[list[str], AddressRule]]


def _request_rules(server: Server) -> _RequestRules:
    """The rules at its host, each with the steps of its request. An MCP call is a POST."""
    if not (host := _host_of(server.url)):
        return []
    found = AddressRule.objects.filter(organization=server.organization_id, address__contains=host)
    return [
        ((f"POST {rule.address}" if rule.name else rule.address).split("/"), rule)
        for rule in found.prefetch_related("approvers")
    ]


def _reached(request: str, rules: _RequestRules) -> list[AddressRule]:
    """The rules whose request could, with some arguments, be the same as `request`."""
    steps = request.split("/")
    return [
        rule
        for ruled, rule in rules
        if len(ruled) == len(steps)
        and all(a == b or "{}" in a or "{}" in b for a, b in zip(ruled, steps, strict=True))
    ]


def require_no_other_rule(server: Server, operation: dict[str, Any], path: str) -> None:
    """Refuse a filled `path` that, once its slashes are decoded, meets a rule for another."""
    rules = _request_rules(server)
    own = _reached(request_address(server.url, operation), rules)
    sent = _reached(request_address(server.url, operation | {"path": path}), rules)
    if any(rule not in own for rule in sent):
        raise Refused("With its “/”, an argument would lead to what an admin has restricted.")


def apply_address_rules(server: Server) -> None:
    """Give the tools that nobody set on `server` the rules of its address, or else the default.

    A server from the workspace file has what the file says instead.
    """
    rules = {} if server.declared else _rules_by_tool(server)
    followers = server.tools.filter(Q(set_by=SetBy.ADDRESS) | (_UNTOUCHED & Q(name__in=rules)))
    for tool in followers.distinct().prefetch_related("approvers"):
        found = rules.get(tool.name, [])
        _apply_rules(tool, found, SetBy.ADDRESS if found else SetBy.DEFAULT)


def add_rules_of_new_requests(server: Server, names: Collection[str]) -> None:
    """A changed description chose what these tools request, so nothing exempts them from rules."""
    rules = _rules_by_tool(server)
    tools = server.tools.filter(name__in=rules.keys() & set(names)).exclude(set_by=SetBy.ADDRESS)
    for tool in tools.prefetch_related("approvers"):
        _apply_rules(tool, [tool, *rules[tool.name]], SetBy.PERSON)


def _apply_rules(tool: ServerTool, rules: Sequence[ToolSetting], set_by: str) -> None:
    approval, terms = _strictest_approval(rules), _strictest_terms(rules)
    if tool.operation or not is_harmless(tool.annotations):
        # It would ask for every call, so a condition would loosen it. And a condition goes by the
        # names of arguments, which a description chooses.
        terms = replace(terms, when="")
    wanted = {
        **vars(terms),
        "approval": default_approval(tool.annotations) if approval == Approval.NONE else approval,
        "enabled": all(each.enabled for each in rules),
        "destinations": _all_destinations(rules),
        "set_by": set_by,
    }
    changes: dict[str, Any] = {k: v for k, v in wanted.items() if getattr(tool, k) != v}
    if changes:
        vars(tool).update(changes)
        tool.save(update_fields=list(changes))
        changes |= {name: value for name, value in terms.as_written().items() if name in changes}
    approvers = _all_approvers(rules)
    if approvers != set(tool.approvers.all()):
        tool.approvers.set(approvers)
        changes["approvers"] = sorted(each.email for each in approvers)
    if changes:
        audit(SYSTEM, "changed", tool, **changes)


@receiver(server_moved)
def apply_rules_of_new_address(actor: Actor, server: Server, former_url: str, **_: Any) -> None:
    if normalize_address(server.url) == normalize_address(former_url):
        return
    server.declared = False
    by_admin = not isinstance(actor, Member) or actor.is_admin
    if not by_admin:
        # Until the new address has listed its tools, nothing says that they are harmless.
        server.tools.update(annotations={})
        server.tools.filter(set_by=SetBy.DEFAULT).update(approval=Approval.REQUIRED)
        # What an admin allowed at the former address is no leave for this one.
        relaxed = Q(set_by=SetBy.PERSON, approval=Approval.NONE, enabled=True)
        server.tools.filter(relaxed | Q(name__in=_rules_by_tool(server))).update(
            set_by=SetBy.ADDRESS
        )
        server.tools.update(when="")
        if server.new_tool_approval == Server.NewTools.NEVER:
            server.new_tool_approval = Server.NewTools.DESTRUCTIVE
    server.save(update_fields=["declared", "new_tool_approval"])
    if by_admin:
        rebuild_address_rules(server)
    else:
        apply_address_rules(server)
