"""The resolver's answers for a whole organization, in a fixed number of queries.

This only reads the facts in bulk. `connections_covered_by` and `choose_connection` hold the rules.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from uuid import UUID

from accounts.access import Holders
from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Level, Member, Organization
from connections.models import Connection, Server
from connections.models.connection import AcceptedVersion, NarrowShare
from connections.narrow_shares import Acceptances, connections_covered_by
from connections.resolver import Resolution, choose_connection


class _PreloadedAcceptances(Acceptances):
    def __init__(self, shares: list[NarrowShare], managers: dict[UUID, set[UUID]]) -> None:
        self.rows = {share: list(share.accepted.all()) for share in shares}
        self.managers = managers

    def of(self, share: NarrowShare, among: Collection[str]) -> list[AcceptedVersion]:
        return [row for row in self.rows[share] if row.version in among]

    def is_by_manager(self, accepted: AcceptedVersion) -> bool:
        return accepted.member_id in self.managers[accepted.share.connection_id]


class BulkResolver:
    def __init__(self, organization: Organization) -> None:
        self.holders = holders = Holders(organization)
        servers = Server.objects.filter(organization=organization)
        connections = Connection.objects.filter(organization=organization).in_service()
        self.servers = {str(server.pk): server for server in servers}
        self.connections = {str(each.pk): each for each in connections}
        self.may_use_server = holders.of(servers)
        self.may_use = holders.of(connections)
        # By server, then by member.
        self._held: dict[UUID, dict[UUID, list[Connection]]] = defaultdict(dict)
        self._shares: dict[UUID, dict[UUID, list[NarrowShare]]] = defaultdict(dict)
        for each in self.connections.values():
            if server := self.servers.get(str(each.server_id)):
                each.server = server
                for member_id in self.may_use[each.pk]:
                    self._held[server.pk].setdefault(member_id, []).append(each)
        in_force = NarrowShare.objects.in_force().filter(connection__in=connections)
        shares = list(in_force.select_related("team").prefetch_related("accepted"))
        for share in shares:
            if connection := self.connections.get(str(share.connection_id)):
                share.connection = connection
                for member_id in self._people(share):
                    self._shares[connection.server_id].setdefault(member_id, []).append(share)
                if connections_covered_by([share], ()):
                    self.may_use[connection.pk] |= self._people(share)
        self._acceptances = _PreloadedAcceptances(shares, holders.of(connections, Level.MANAGE))
        self._accepted = {row.version for share in shares for row in share.accepted.all()}
        self._answers: dict[tuple[object, ...], dict[UUID, Resolution]] = {}

    def assume_accepted(self, member: Member, through: str, version: str) -> None:
        """Answer for `version` of an agent as if `member` had published it."""
        for share, rows in self._acceptances.rows.items():
            if share.through == through:
                rows.append(AcceptedVersion(share=share, version=version, member=member))
                self._accepted.add(version)

    def resolutions(
        self,
        server: Server,
        pin: str | None,
        version: str,
        delegated_by: Sequence[str] = (),
        *,
        own_only: bool = False,
    ) -> dict[UUID, Resolution]:
        """By the id of each member who may use the server."""
        held, shares = self._held[server.pk], self._shares[server.pk]
        # Most agents get the same answers, since only a narrow share tells versions apart.
        chain = (*delegated_by, version) if version in self._accepted else ()
        key = (server.pk, pin, chain, own_only)
        if key not in self._answers:
            self._answers[key] = {
                each: choose_connection(
                    server,
                    held.get(each, [])
                    + connections_covered_by(shares.get(each, ()), chain, self._acceptances),
                    pin=pin,
                    only_of=each if own_only else None,
                )
                for each in self.may_use_server[server.pk]
            }
        return self._answers[key]

    def _people(self, share: NarrowShare) -> Set[UUID]:
        if share.member_id:
            return self.holders.everyone & {share.member_id}
        return self.holders.in_group[share.team.group_id] if share.team else self.holders.everyone


@register_access_source
def working_servers_and_connections(organization: Organization) -> Iterator[WorkingAccess]:
    resolver = BulkResolver(organization)
    for server in resolver.servers.values():
        yield WorkingAccess(server, resolver.may_use_server[server.pk])
    for connection in resolver.connections.values():
        if not connection.needs_reconnect:
            yield WorkingAccess(connection, resolver.may_use[connection.pk])
