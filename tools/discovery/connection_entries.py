from collections.abc import Iterator
from datetime import date

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from accounts.models import Member
from connections.models import Connection, Server
from connections.narrow_shares import narrow_shares_to, narrowly_shared_connections
from core.db.prepared import prepared
from tools.calls.context import CallContext
from tools.discovery.ranking.documents import Document
from tools.discovery.sources import Entry
from tools.servers.provider import server_key


def connection_entries(context: CallContext) -> Iterator[Entry]:
    selection = context.selection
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
