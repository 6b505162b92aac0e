"""The one answer to "whose account does this call use?". Everything else renders it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Member
from connections.models import Connection, Server
from connections.narrow_shares import narrowly_shared_connections
from core.db.prepared import prepared


@dataclass(frozen=True)
class Use:
    connection: Connection | None  # None when the server needs none
    because: Literal["keyless", "pick", "pin", "organization", "only"]


@dataclass(frozen=True)
class PickOne:
    choices: tuple[Connection, ...]


@dataclass(frozen=True)
class Connect:
    pass


@dataclass(frozen=True)
class Reconnect:
    connection: Connection


@dataclass(frozen=True)
class Unavailable:
    """A pick or pin that the member may not use. There is no step down from it."""

    what: Literal["pick", "pin"]
    server: Server

    @property
    def message(self) -> str:
        if self.what == "pick":
            return f'The connection chosen for "{self.server.name}" is not available to you.'
        return (
            f'The connection pinned to "{self.server.name}" is no longer available. '
            "Ask your agent builder to update the pinned connection."
        )


Resolution = Use | PickOne | Connect | Reconnect | Unavailable


def resolve(
    member: Member,
    server: Server,
    *,
    pick: str | None = None,
    pin: str | None = None,
    through: str | None = None,
    delegated_by: Sequence[str] = (),
    own_only: bool = False,
) -> Resolution:
    """Which connection `member` uses on `server`, or what they must do first.

    `pick` and `pin` are connection ids. `through` is the id of the version that calls, and
    `delegated_by` those of the versions that led to it. With `own_only`, a colleague's connection
    serves only as a pick, a pin or the organization account.
    """
    chain = [*delegated_by, through] if through else []

    def reachable() -> Iterator[Connection]:
        for connection in _own_and_shared(member, server):
            connection.server = server
            yield connection
        yield from narrowly_shared_connections(member, server.pk, chain)

    return choose_connection(
        server, reachable(), pick=pick, pin=pin, only_of=member.pk if own_only else None
    )


@prepared
def _own_and_shared(member: Member, server: Server) -> QuerySet[Connection]:
    return Connection.objects.restrict(member).filter(server=server.pk)


def choose_connection(
    server: Server,
    reachable: Iterable[Connection],
    *,
    pick: str | None = None,
    pin: str | None = None,
    only_of: UUID | None = None,
) -> Resolution:
    """Choose among `reachable`: the pick, the pin, the organization account, or the only one.

    With `only_of`, the last step considers only that member's own connections.
    """
    if not (server.needs_connection or pick or pin):
        return Use(None, "keyless")
    usable = {str(each.pk): each for each in reachable}
    if pick:
        return _use(usable[pick], "pick") if pick in usable else Unavailable("pick", server)
    if pin:
        return _use(usable[pin], "pin") if pin in usable else Unavailable("pin", server)
    if account := usable.get(str(server.organization_account_id)):
        return _use(account, "organization")
    choices = tuple(each for each in usable.values() if only_of in (None, each.owner_id))
    if len(choices) == 1:
        return _use(choices[0], "only")
    return PickOne(choices) if choices else Connect()


def _use(
    connection: Connection, because: Literal["pick", "pin", "organization", "only"]
) -> Resolution:
    return Reconnect(connection) if connection.needs_reconnect else Use(connection, because)
