"""What discovery finds besides tools. The app that owns such a thing registers a source."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from accounts.models import Member
from connections.models import Connection, Server
from connections.narrow_shares import narrow_shares_to, narrowly_shared_connections
from core.db.prepared import prepared
from tools.calls.context import CallContext
from tools.discovery.ranking.documents import Document
from tools.servers.provider import server_key

EntryKind = Literal["connection", "resource", "agentSkill"]
Kind = Literal["tool", "connection", "resource", "agentSkill"]
SkillContext = Literal["workflow-creation", "agent-execution"]


@dataclass(frozen=True)
class Entry:
    document: Document  # its id is the object's primary key
    fields: Mapping[str, Any]  # what a caller is shown; has "name", and may have "id"
    # What `capability_details` adds, read only when it is asked for.
    details: Callable[[], Mapping[str, Any]] = dict
    # Public tool names and server slugs. Finding one of those tools finds this too.
    goes_with: Collection[str] = ()
    contexts: Collection[str] = ()  # the values of `context` that it is for; empty for all

    def goes_with_tool(self, tool_name: str) -> bool:
        return not tool_and_server_names(tool_name).isdisjoint(self.goes_with)


def tool_and_server_names(tool_name: str) -> set[str]:
    """A tool's public name and its server's slug: what an entry's `goes_with` may hold."""
    return {tool_name, tool_name.partition("_")[0]}


# Gives only what the context may use, by the access that the database gives at this moment.
Source = Callable[[CallContext], Iterable[Entry]]

_SOURCES: dict[str, list[Source]] = defaultdict(list)


def register(kind: EntryKind, source: Source) -> None:
    _SOURCES[kind].append(source)


def find_entries(kind: str, context: CallContext) -> list[Entry]:
    return [entry for source in _SOURCES.get(kind, ()) for entry in source(context)]


def connection_entries(context: CallContext) -> Iterator[Entry]:
    selection = None if context.is_coworker else context.selection
    for connection in _usable(context):
        server, name = connection.server, connection.name
        key, id_ = server_key(server), str(connection.pk)
        if selection is None or (key in selection.choices and selection.pin(key) in (None, id_)):
            yield Entry(
                Document(id_, name, server.description, server.name),
                {"name": name, "id": id_, "application": server.slug},
                goes_with=[server.slug],
            )


def _usable(context: CallContext) -> list[Connection]:
    member, chain = context.member, [via.version for via in context.via]
    connections = _own_and_shared(member)
    for server in _servers_with_narrow_shares(member, timezone.now().date()):
        connections += narrowly_shared_connections(member, server.pk, chain)
    return list(dict.fromkeys(connections))


@prepared
def _servers_with_narrow_shares(member: Member, today: date) -> QuerySet[Server]:
    ids = narrow_shares_to(member, today).values("connection__server")
    its_server = Server.objects.restrict(member).filter(pk=OuterRef("pk"))
    return Server.objects.filter(Exists(its_server), pk__in=ids).only("pk")


@prepared
def _own_and_shared(member: Member) -> QuerySet[Connection]:
    its_server = Server.objects.restrict(member).filter(pk=OuterRef("server_id"))
    connections = Connection.objects.restrict(member).filter(Exists(its_server))
    return connections.select_related("server").only(
        "name", "server__slug", "server__name", "server__description"
    )
