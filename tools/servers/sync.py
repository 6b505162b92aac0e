"""Keeping the stored tools the same as those that a server lists."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import F
from django.dispatch import receiver
from django.utils import timezone

from accounts.audit import SYSTEM, audit
from accounts.sharing import is_shared_with, share_changed
from connections.actions import connection_ready
from connections.client import UpstreamError
from connections.models import Connection, Server
from connections.rest.importing import Operations, list_operations, store_findings
from connections.upstream import list_upstream_tools
from core.background import send_after_commit
from core.db.fields import storable
from tools.models import MAX_TOOL_NAME_LENGTH, Approval, ServerTool, SetBy, default_approval
from tools.servers.address_rules import (
    add_rules_of_new_requests,
    apply_address_rules,
    rebuild_address_rules,
)
from tools.servers.changes import definition_of, record_changes
from tools.tool_settings import initial_setting

SYNC_TASK = "tools.tasks.sync_tools"
MAX_DESCRIPTION_LENGTH = 10_000
LISTED_FIELDS = [
    *("title", "description", "input_schema", "output_schema"),
    *("annotations", "operation", "listed"),
]


def sync_server(server: Server, connection: Connection | None = None) -> bool:
    """List and store a server's tools. On failure, returns False and sets `sync_error`."""
    accounts: Sequence[Connection | None] = [connection] if connection else listing_accounts(server)
    try:
        listed = list_tools(server, accounts)
    except UpstreamError as error:
        problem = str(error)
        if server.needs_connection and not (any(accounts) or server.openapi):
            problem = f"Connect an account to list its tools.{needed_account_hint(server)}"
    else:
        store_tools(server, listed)
        problem = ""
    note_synced(server, problem)
    return not problem


def note_synced(server: Server, problem: str) -> None:
    server.synced_at, server.sync_error = timezone.now(), problem
    Server.objects.filter(pk=server.pk).update(
        synced_at=server.synced_at, sync_error=storable(server.sync_error)
    )


def listing_accounts(server: Server) -> list[Connection | None]:
    """The accounts to list a server's tools with, in the order to try them. None is no account.

    Everyone sees the list, which can differ by account. So it comes from the organization's
    account, the owner's or one that everyone may use, and not from a colleague's private one.
    """
    if not server.needs_connection:
        return [None]
    connections = server.connections.filter(owner__is_active=True, owner__sponsor=None)
    working = [each for each in connections.order_by("created_at") if not each.needs_reconnect]
    shared = set(connections.filter(group_grants__group=server.organization.group_id))
    public = [
        *(each for each in working if each.pk == server.organization_account_id),
        *(each for each in working if each.owner_id == server.owner_id),
        *(each for each in working if each in shared),
    ]
    if public:
        return [public[0]]
    # Where there is no owner to ask, whoever connected first stands in for one.
    return [None] if server.owner and server.owner.is_active else [None, *working[:1]]


def list_tools(server: Server, accounts: Sequence[Connection | None]) -> list[dict[str, Any]]:
    """The first list that one of `accounts` is given. Raises the last one's `UpstreamError`."""
    if server.openapi:
        return list_operations(server)
    for account in accounts[:-1]:
        with suppress(UpstreamError):
            if listed := list_upstream_tools(server, account):
                return listed
    return list_upstream_tools(server, accounts[-1])


def needed_account_hint(server: Server) -> str:
    """What to add to "Connect an account", if not every member's would list the tools."""
    if server.owner and server.owner.is_active:
        return f" It must be {server.owner.email}’s, or one shared with everyone."
    return ""


@transaction.atomic
def store_tools(server: Server, listed: list[dict[str, Any]]) -> None:
    # One sync of a server at a time, and none of a deleted one.
    current = Server.objects.select_for_update().filter(pk=server.pk).first()
    # Nor does a list from its former address say anything about the tools at the new one.
    if current is None or (current.address, current.openapi) != (server.address, server.openapi):
        return
    if is_api := isinstance(listed, Operations):
        store_findings(current, listed)
    stored = {row.name: row for row in current.tools.all()}
    wanted: dict[str, dict[str, Any]] = {
        tool["name"]: _fields(tool) | {"operation": tool["operation"] if is_api else None}
        for tool in listed
        if _is_storable(tool["name"])
    }
    wanted |= {name: {"listed": False} for name in stored if name not in wanted}
    former = {name: row.request for name, row in stored.items() if row.request}
    # Before its first list, a server has only the empty rows that a workspace file named.
    was_listed = any(row.input_schema for row in stored.values())
    added, changed, definitions = [], [], []
    for name, fields in wanted.items():
        row = stored.get(name)
        if row is None:
            setting = initial_setting(server, fields["annotations"])
            added.append(ServerTool(server=server, name=name, **setting, **fields))
        elif any(getattr(row, field) != value for field, value in fields.items()):
            definitions.append((row, definition_of(row)))
            vars(row).update(fields)
            changed.append(row)
    ServerTool.objects.bulk_create(added, batch_size=500)
    repointed = [row for row in changed if former.get(row.name, row.request) != row.request]
    for row in changed:
        if row in repointed:
            _withdraw_leave(current, row)
        row.save(update_fields=LISTED_FIELDS)
        _update_default_approval(row)
    if was_listed:
        unknown = definition_of(ServerTool())
        record_changes(current, [*definitions, *((row, unknown) for row in added)])
    if added or changed:
        _update_rules(
            current, [row.name for row in (*added, *repointed)], was_described=bool(former)
        )
        Server.objects.filter(pk=server.pk).update(tools_revision=F("tools_revision") + 1)


def _update_rules(server: Server, new_names: list[str], *, was_described: bool) -> None:
    apply_address_rules(server)
    if new_names and was_described:
        add_rules_of_new_requests(server, new_names)
    # A workspace file may have restricted an operation before its request was known.
    is_first_description = server.openapi and not was_described
    if is_first_description or (new_names and server.new_tool_approval == Server.NewTools.ALWAYS):
        rebuild_address_rules(server)


def _withdraw_leave(server: Server, tool: ServerTool) -> None:
    """What an admin allowed of an operation is no leave for another that takes its name."""
    if tool.set_by != SetBy.PERSON:
        return
    wanted: dict[str, Any] = {"approval": Approval.REQUIRED, "when": ""}
    if tool.approval == Approval.NONE:
        wanted = initial_setting(server, tool.annotations)
    if changes := {name: value for name, value in wanted.items() if getattr(tool, name) != value}:
        vars(tool).update(changes)
        tool.save(update_fields=list(changes))
        audit(SYSTEM, "changed", tool, **changes)


def _update_default_approval(tool: ServerTool) -> None:
    approval = default_approval(tool.annotations)
    if tool.set_by != SetBy.DEFAULT or not tool.listed or approval == tool.approval:
        return
    # Whoever named approvers wants them asked.
    if approval == Approval.NONE and tool.approvers.exists():
        return
    # An admin may have chosen since the row was read.
    if ServerTool.objects.filter(pk=tool.pk, set_by=SetBy.DEFAULT).update(approval=approval):
        audit(SYSTEM, "changed", tool, approval=approval)


def _is_storable(name: str) -> bool:
    return 0 < len(name) <= MAX_TOOL_NAME_LENGTH and storable(name) == name


def _fields(tool: dict[str, Any]) -> dict[str, Any]:
    annotations = tool.get("annotations") or {}
    title = tool.get("title") or annotations.get("title")
    return {
        "title": storable(title)[:200] if isinstance(title, str) else "",
        "description": storable(tool.get("description") or "")[:MAX_DESCRIPTION_LENGTH],
        "input_schema": tool.get("inputSchema") or {"type": "object"},
        "output_schema": tool.get("outputSchema"),
        "annotations": annotations,
        "listed": True,
    }


def request_sync(server: Server) -> None:
    """Have a worker list the server's tools again, without waiting for it."""
    # Should the message be lost, the clock finds the server by this.
    Server.objects.filter(pk=server.pk).update(synced_at=None)
    send_after_commit(SYNC_TASK, str(server.pk))


@receiver(connection_ready)
def sync_with_new_credentials(connection: Connection, **_: Any) -> None:
    # An outside caller's account never lists tools for the organization, and no account an API's.
    if not (connection.server.openapi or (connection.owner and connection.owner.is_outside)):
        request_sync(connection.server)


@receiver(share_changed, sender=Connection)
def sync_with_shared_connection(target: Connection, **_: Any) -> None:
    """Shared with everyone, it may be the first account that can list the tools."""
    if target.server.sync_error and is_shared_with(target, target.organization):
        request_sync(target.server)
