"""Connections as a list shows them to one member."""

from dataclasses import dataclass

from accounts.models import Level, Member
from connections.models.connection import Connection, ConnectionQuerySet


@dataclass(frozen=True)
class Listed:
    connection: Connection
    may_manage: bool
    for_everyone: bool


def listed_connections(member: Member, among: ConnectionQuerySet) -> list[Listed]:
    managed = set(among.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    to_everyone = among.filter(group_grants__group=member.organization.group_id)
    for_everyone = set(to_everyone.values_list("pk", flat=True))
    usable = among.restrict(member).select_related("server", "owner__user")
    return [
        Listed(each, each.pk in managed, each.pk in for_everyone)
        for each in usable.order_by("server__name", "name")
    ]
