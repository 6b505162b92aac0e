"""Tools without hints used to run unasked. Work out again each setting that nobody chose."""

import ipaddress
import posixpath
import re
import socket
from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db import migrations

STRICTEST_FIRST = ["required", "public", "none"]


def work_out_settings(apps: Any, schema_editor: Any) -> None:
    Server = apps.get_model("connections", "Server")
    entries = apps.get_model("accounts", "AuditEntry").objects.order_by("id")
    # The audit log is the only record of who chose what.
    choosers = {
        entry.target_id: entry.actor
        for entry in entries.filter(action="tool.changed").iterator()
        if "approval" in entry.details
    }
    address_givers = {
        entry.target_id: entry.actor
        for entry in entries.filter(action__in=["server.created", "server.changed"]).iterator()
        if entry.action == "server.created" or "url" in entry.details.get("fields", ())
    }
    at_address = defaultdict(list)
    for server in Server.objects.all():
        if address_givers.get(str(server.pk)) == "operator":
            server.declared = True
            server.save(update_fields=["declared"])
        for tool in server.tools.defer("input_schema", "output_schema"):
            if was_chosen(server, tool, choosers.get(str(tool.pk))):
                tool.set_by = "person"
            elif not (tool.approval != "none" and tool.approvers.exists()):
                tool.approval = default_approval(tool.annotations)
            tool.save(update_fields=["set_by", "approval"])
            if address := normalize_address(server.url):
                at_address[server.organization_id, address, tool.name].append(tool)
    for (organization_id, address, name), tools in at_address.items():
        add_rule(apps, tools, organization_id=organization_id, address=address, name=name)


def normalize_address(url: str) -> str:
    """A copy of the rule as it was for this migration, which later changes must not alter."""
    parts = urlsplit(url)
    if not parts.hostname:
        return ""
    port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    path = re.sub(r";[^/]*", "", unquote(parts.path)).replace("\\", "/").casefold()
    path = posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
    # Percent-encoding can spell a NUL, which PostgreSQL refuses.
    return (_normalize_host(parts.hostname) + port + re.sub(r"/(mcp|sse)\Z", "", path)).replace(
        "\0", ""
    )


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


def default_approval(hints: dict[str, Any]) -> str:
    destructive = hints.get("destructiveHint")
    harmless = destructive is False or (destructive is None and hints.get("readOnlyHint") is True)
    return "none" if harmless else "required"


def was_chosen(server: Any, tool: Any, chooser: str | None) -> bool:
    by_policy = {"always": "required", "never": "none"}.get(server.new_tool_approval)
    if tool.approval == by_policy:
        return True
    former_default = "required" if tool.annotations.get("destructiveHint") is True else "none"
    if chooser:
        # A workspace file also puts a tool back to the default by leaving it out.
        return chooser != "operator" or tool.approval != (by_policy or former_default)
    # A file that named a tool before its server listed it left no entry.
    return tool.approval not in ("none", former_default)


def add_rule(apps: Any, tools: list[Any], **place: Any) -> None:
    approvers = {tool: list(tool.approvers.all()) for tool in tools}
    restricted = [
        tool
        for tool in tools
        if (tool.set_by == "person" and tool.approval != "none")
        or not tool.enabled
        or approvers[tool]
    ]
    if not restricted:
        return
    rule = apps.get_model("tools", "AddressRule").objects.create(
        approval=min((tool.approval for tool in restricted), key=STRICTEST_FIRST.index),
        enabled=all(tool.enabled for tool in restricted),
        **place,
    )
    rule.approvers.set({member for tool in restricted for member in approvers[tool]})
    for tool in tools:
        if tool.set_by == "default" and tool not in restricted and not tool.server.declared:
            tool.set_by, tool.enabled = "address", rule.enabled
            if rule.approval != "none":
                tool.approval = rule.approval
            tool.save(update_fields=["set_by", "enabled", "approval"])
            tool.approvers.set(rule.approvers.all())


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0002_address_rules"),
        ("connections", "0002_declared_servers_and_credentials_id"),
    ]

    operations = [migrations.RunPython(work_out_settings, migrations.RunPython.noop)]
