from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from itertools import islice
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Member
from connections.models import Server
from connections.models.server import LATER_SLUGS
from connections.rest.calls import call_operation
from connections.rest.requests import fill_path, require_own_path
from connections.upstream import call_upstream
from core.db.prepared import prepared
from core.stages import in_stage
from tools.calls.context import Call, ToolError
from tools.calls.results import Result
from tools.calls.server_questions import listener_for
from tools.catalog import Provider, Tool, Toolset
from tools.models import ServerTool
from tools.selection import Selection
from tools.servers.address_rules import require_no_other_rule


def server_key(server: Server) -> str:
    return f"server:{server.pk}"


class ServerTools(Provider):
    kind = "server"

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        if ids is None:
            servers = list(Server.objects.restrict(member))
        else:
            servers = _usable_servers(member, [UUID(str(each)) for each in ids]) if ids else []
        return _toolsets(servers, _tools_of([each.pk for each in servers])) if servers else []

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        if prefix in Server.RESERVED_SLUGS and prefix not in LATER_SLUGS:
            return None
        rows = _usable_tool(member, prefix, own_name)
        return _tool(rows[0].server, rows[0]) if rows else None


def offered_tools(member: Member) -> QuerySet[ServerTool]:
    """The tools of all of the member's servers. Read a few columns: there may be thousands."""
    servers = Server.objects.restrict(member)
    return ServerTool.objects.filter(server__in=servers, listed=True, enabled=True)


def toolsets_of(rows: QuerySet[ServerTool]) -> list[Toolset]:
    """Toolsets that have only these of the `offered_tools`."""
    found = list(rows.select_related("server"))
    return _toolsets({row.server_id: row.server for row in found}.values(), found)


def tools_by_name(member: Member, names: Collection[str]) -> list[Tool]:
    """The servers' tools that have these public names, with one query."""
    if not names:
        return []
    slugs, _, own_names = zip(*(name.partition("_") for name in names), strict=True)
    rows = offered_tools(member).filter(server__slug__in=slugs, name__in=own_names)
    return [tool for each in toolsets_of(rows) for tool in each.tools if tool.name in names]


def first_selected_tools(member: Member, selection: Selection, count: int) -> list[Tool]:
    """The first `count` of the servers' tools that are selected. No others are read whole."""
    rows = offered_tools(member)
    if not selection.everything:
        rows = rows.filter(server__in=list(map(UUID, selection.ids("server"))))
    is_whole = all(each.only is None for each in selection.choices.values())
    names = rows.values_list("id", "server", "name")[: count if is_whole else None]
    ids = (pk for pk, server, name in names if selection.includes(f"server:{server}", name))
    toolsets = toolsets_of(rows.filter(id__in=list(islice(ids, count))))
    return [tool for toolset in toolsets for tool in toolset.tools]


def _toolsets(servers: Iterable[Server], rows: Iterable[ServerTool]) -> list[Toolset]:
    by_server = defaultdict(list)
    for row in rows:
        by_server[row.server_id].append(row)
    return [
        Toolset(
            key=server_key(server),
            slug=server.slug,
            name=server.name,
            description=server.description,
            tools=tuple(_tool(server, row) for row in by_server[server.pk]),
            server=server,
        )
        for server in servers
    ]


@prepared
def _usable_servers(member: Member, ids: list[UUID]) -> QuerySet[Server]:
    return Server.objects.restrict(member).filter(pk__in=ids)


@prepared
def _tools_of(server_ids: list[UUID]) -> QuerySet[ServerTool]:
    servers = Server.objects.filter(pk__in=server_ids)
    return ServerTool.objects.filter(server__in=servers, listed=True, enabled=True)


@prepared
def _usable_tool(member: Member, slug: str, name: str) -> QuerySet[ServerTool]:
    server = Server.objects.restrict(member).filter(slug=slug)
    rows = ServerTool.objects.filter(server__in=server, name=name, listed=True, enabled=True)
    return rows.select_related("server").order_by()


def _tool(server: Server, row: ServerTool) -> Tool:
    return Tool(
        toolset_key=server_key(server),
        prefix=server.slug,
        own_name=row.name,
        title=row.title or row.name,
        description=row.description,
        input_schema=row.input_schema,
        output_schema=row.output_schema,
        annotations=row.annotations,
        execute=partial(_execute_operation if server.openapi else _execute, server, row),
        server=server,
        setting=row,
    )


async def _execute(server: Server, row: ServerTool, call: Call) -> Result:
    listener = listener_for(server, call)
    return Result(await call_upstream(server, call.connection, row.name, call.arguments, listener))


async def _execute_operation(server: Server, row: ServerTool, call: Call) -> Result:
    if not (operation := row.operation):
        raise ToolError(f"The description of {server.name} has not been read yet.")
    if "%2F" in (path := fill_path(operation, call.arguments)):
        await in_stage(require_no_other_rule, server, operation, path)
        stored = server.tools.filter(listed=True).values_list("operation", flat=True)
        require_own_path(
            operation, call.arguments, await in_stage(lambda: [each for each in stored if each])
        )
    return Result(await call_operation(server, call.connection, operation, call.arguments))
