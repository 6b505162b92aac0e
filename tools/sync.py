"""Keeping the stored tools the same as those that a server lists."""

from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from connections.client import UpstreamError
from connections.models import Connection, Server
from connections.upstream import list_upstream_tools
from pinkfish.accounts.audit import SYSTEM, audit
from pinkfish.core.fields import storable
from tools.address_rules import follow_rules, record_rules
from tools.models import Approval, ServerTool, SetBy
from tools.models.tool import MAX_TOOL_NAME_LENGTH, default_approval
from tools.settings import initial_setting

MAX_DESCRIPTION_LENGTH = 10_000
LISTED_FIELDS = ["title", "description", "input_schema", "output_schema", "annotations", "listed"]


def sync_server(server: Server, connection: Connection | None = None) -> bool:
    """List a server's tools. On failure the stored tools stay, and `sync_error` says why."""
    connection = connection or listing_connection(server)
    try:
        listed = list_upstream_tools(server, connection)
    except UpstreamError as error:
        unconnected = server.needs_connection and not connection
        server.sync_error = "Connect an account to list its tools." if unconnected else str(error)
    else:
        store_tools(server, listed)
        server.sync_error = ""
    server.synced_at = timezone.now()
    Server.objects.filter(pk=server.pk).update(
        synced_at=server.synced_at, sync_error=storable(server.sync_error)
    )
    return not server.sync_error


def listing_connection(server: Server) -> Connection | None:
    """The organization's account or the owner's, or else the one last in use."""
    if not server.needs_connection:
        return None
    connections = server.connections.filter(owner__is_active=True, owner__sponsor=None)
    return max(
        (
            each
            for each in connections.order_by(F("last_used_at").desc(nulls_last=True))
            if not each.needs_reconnect
        ),
        key=lambda each: (
            each.pk == server.organization_account_id,
            each.owner_id == server.owner_id,
        ),
        default=None,
    )


@transaction.atomic
def store_tools(server: Server, listed: list[dict[str, Any]]) -> None:
    # One sync of a server at a time, and none of a deleted one.
    current = Server.objects.select_for_update().filter(pk=server.pk).first()
    # Nor does a list from its former address say anything about the tools at the new one.
    if current is None or current.address != server.address:
        return
    stored = {row.name: row for row in current.tools.all()}
    wanted = {tool["name"]: _fields(tool) for tool in listed if _is_storable(tool["name"])}
    wanted |= {name: {"listed": False} for name in stored if name not in wanted}
    added, changed = [], []
    for name, fields in wanted.items():
        row = stored.get(name)
        if row is None:
            setting = initial_setting(server, fields["annotations"])
            added.append(ServerTool(server=server, name=name, **setting, **fields))
        elif any(getattr(row, field) != value for field, value in fields.items()):
            vars(row).update(fields)
            changed.append(row)
    ServerTool.objects.bulk_create(added, batch_size=500)
    for row in changed:
        row.save(update_fields=LISTED_FIELDS)
        _follow_hints(row)
    if added and server.new_tool_approval == Server.NewTools.ALWAYS:
        record_rules(current)
    if added or changed:
        follow_rules(current)
        Server.objects.filter(pk=server.pk).update(tools_revision=F("tools_revision") + 1)


def _follow_hints(tool: ServerTool) -> None:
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
