"""What the Tools tab shows, as data for its script. It names only what the builder may see."""

from collections import defaultdict
from typing import Any

from django.db.models.functions import Left
from django.urls import reverse

from accounts.models import Member
from agents.editor.drafts import ToolHolder
from connections.models import Connection, Server
from tools.calls.context import CallContext
from tools.catalog import Tool, Toolset, all_toolsets
from tools.models import Approval
from tools.selection import DISCOVERY_THRESHOLD
from tools.servers.provider import offered_tools, server_key

MAX_SHOWN_DESCRIPTION = 240

# The kind of toolset, a title and an explanation.
SECTIONS = (
    ("server", "Connections", "MCP servers for the apps that your team works in"),
    ("service", "Embedded Services", "Built into Pinkfish, with nothing to connect"),
    ("agent", "Agents", "Other agents that this one can hand a task to"),
    ("workflow", "Workflows", "Select workflows this agent can invoke"),
    ("locked", "Auto-selected Tools", "Every agent has these"),
)


def tools_tab_data(member: Member, holder: ToolHolder) -> dict[str, Any]:
    toolsets = [each for each in all_toolsets(member, without="server") if each.key != holder.key]
    here = CallContext(member, "", "", "", holder.selection, attended=True)
    if holder.selection.exact:
        toolsets = _unlocked(member, toolsets)
    return {
        "threshold": DISCOVERY_THRESHOLD,
        "choices": visible_choices(member, holder),
        "servers": _describe_servers(member),
        "toolsets": [
            _describe_toolset(each)
            for each in toolsets
            if each.kind != "resource"
            and not (each.tools and all(tool.locked for tool in each.tools))
        ],
        "locked": [
            _describe_tool(tool) | {"service": each.name, "name": tool.name}
            for each in toolsets
            for tool in each.tools
            if tool.locked and tool.is_offered(here)
        ],
    }


def _unlocked(member: Member, toolsets: list[Toolset]) -> list[Toolset]:
    """Those that work outside a run, with what every agent has as tools to choose."""
    outside = CallContext(member, "", "", "")
    return [e.unlocked() for e in toolsets if e.tools and e.tools[0].is_offered(outside)]


def visible_choices(member: Member, subject: ToolHolder) -> dict[str, Any]:
    """The selection, with `unshared` or `broken` in place of a pin that `member` cannot use,
    and without the tool names of a server that they cannot see."""
    choices = subject.selection.to_json()
    servers = Server.objects.restrict(member).values_list("pk", flat=True)
    for unseen in set(subject.selection.ids("server")) - {str(pk) for pk in servers}:
        choices[f"server:{unseen}"] = {}
    pins = {choice["pin"] for choice in choices.values() if "pin" in choice}
    pinned = Connection.objects.filter(organization=subject.organization_id, pk__in=pins)
    server_keys = {str(pk): f"server:{server}" for pk, server in pinned.values_list("pk", "server")}
    usable = {str(pk) for pk in pinned.restrict(member).values_list("pk", flat=True)}
    for key, choice in choices.items():
        if "pin" not in choice:
            continue
        if server_keys.get(choice["pin"]) != key:
            choice["pin"] = "broken"
        elif choice["pin"] not in usable:
            choice["pin"] = "unshared"
    return choices


def tool_descriptions(member: Member, slug: str) -> dict[str, str]:
    """By name, those of one server's tools. The tab asks for them when it shows that server's."""
    rows = offered_tools(member).filter(server__slug=slug).order_by()
    return dict(rows.values_list("name", Left("description", MAX_SHOWN_DESCRIPTION)))


def _describe_servers(member: Member) -> list[dict[str, Any]]:
    """A server's tools are only what search and counts need: a name, a title and if it asks."""
    tools, connections = defaultdict(list), defaultdict(list)
    rows = offered_tools(member).values_list("server__slug", "name", "title", "approval")
    for slug, name, title, approval in rows:
        tools[slug].append((name, title, int(approval != Approval.NONE)))
    for each in Connection.objects.restrict(member).select_related("server", "owner__user"):
        connections[each.server_id].append(
            {"id": str(each.pk), "label": connection_label(member, each)}
        )
    return [
        {
            "key": server_key(server),
            "slug": server.slug,
            "name": server.name,
            "description": server.description,
            "tools": tools[server.slug],
            "url": reverse("tools:server", args=[server.slug]),
            "needsConnection": server.needs_connection,
            "connections": connections[server.pk],
        }
        for server in Server.objects.restrict(member)
    ]


def _describe_toolset(toolset: Toolset) -> dict[str, Any]:
    return {
        "key": toolset.key,
        "slug": toolset.slug,
        "name": toolset.name,
        "description": toolset.description,
        "tools": [_describe_tool(tool) for tool in toolset.tools if not tool.locked],
    }


def _describe_tool(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.own_name,
        "title": tool.title,
        "description": tool.description[:MAX_SHOWN_DESCRIPTION],
        "approval": tool.needs_approval,
    }


def connection_label(member: Member, connection: Connection) -> str:
    whose = "" if connection.owner_id == member.pk else f" ({connection.owner})"
    state = ", needs reconnecting" if connection.needs_reconnect else ""
    return f"{connection.name}{whose}{state}"
