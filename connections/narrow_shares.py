"""Narrow shares: a connection shared only through one agent, or only until a date."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal, receiver
from django.utils import timezone

from accounts.audit import Actor, audit
from accounts.joining.invitations import checking_private_data
from accounts.models import Level, Member, Team, User
from accounts.sharing import (
    Audience,
    audience_label,
    require_manage,
    require_right_to_share,
    require_right_to_unshare,
)
from connections.models import Connection
from connections.models.connection import AcceptedVersion, NarrowShare, NarrowShareQuerySet
from core.db.prepared import prepared
from core.errors import Refused

# Sent inside the transaction, with `connection`, when more people, days or versions are covered.
narrow_share_extended = Signal()


@dataclass(frozen=True)
class ThroughAgent:
    """An agent, and the version of it that the person who shares is looking at."""

    key: str
    name: str
    version: str | None  # None: nothing is accepted yet


@transaction.atomic
def share_narrowly(
    actor: Actor,
    connection: Connection,
    audience: Audience,
    through: ThroughAgent | None = None,
    until: date | None = None,
) -> NarrowShare:
    """Sharing again with the same audience through the same agent sets a new date."""
    require_right_to_share(actor, connection, audience)
    if not (through or until):
        raise Refused("A share within limits needs an agent, a last day, or both.")
    if until and until < timezone.now().date():
        raise Refused("The last day has passed already.")
    # Two at once must not make two rows.
    Connection.objects.select_for_update().filter(pk=connection.pk).first()
    share, _ = connection.narrow_shares.update_or_create(
        member=audience if isinstance(audience, Member) else None,
        team=audience if isinstance(audience, Team) else None,
        through=through.key if through else "",
        defaults={"through_name": through.name if through else "", "until": until},
    )
    audit(actor, "shared_narrowly", connection, **_audit_details(share))
    # Only a member can accept a version, so the operator's share waits for one.
    if through and isinstance(actor, Member):
        accept_version(actor, connection, through)
    narrow_share_extended.send(Connection, connection=connection)
    return share


@transaction.atomic
def accept_version(member: Member, connection: Connection, through: ThroughAgent) -> None:
    """Let the connection's shares through an agent cover one more version of it."""
    require_manage(member, connection, "Accepting a version needs Manage on the connection.")
    if through.version is None:
        return
    added = [
        share.accepted.get_or_create(version=through.version, member=member)[1]
        for share in connection.narrow_shares.filter(through=through.key)
    ]
    if any(added):
        audit(member, "version_accepted", connection, through=through.name, version=through.version)
        narrow_share_extended.send(Connection, connection=connection)


@transaction.atomic
def end_narrow_share(actor: Actor, share: NarrowShare) -> None:
    require_right_to_unshare(actor, share.connection)
    removed, _ = NarrowShare.objects.filter(pk=share.pk).delete()
    if removed:
        audit(actor, "unshared", share.connection, **_audit_details(share))


def narrow_shares_to(member: Member, today: date | None = None) -> NarrowShareQuerySet:
    return NarrowShare.objects.in_force(today).filter(
        Q(member=member.pk) | Q(team__group__user=member.user_id) | Q(member=None, team=None),
        connection__organization__members__in=Member.objects.active().filter(pk=member.pk),
        connection__in=Connection.objects.in_service(),
    )


def narrowly_shared_connections(
    member: Member, server_id: UUID, chain: Collection[str]
) -> list[Connection]:
    """The server's connections that `member` may use in a call made by the versions `chain`."""
    return connections_covered_by(
        _shares_on_server(member, server_id, timezone.now().date()), chain
    )


@prepared
def _shares_on_server(member: Member, server_id: UUID, today: date) -> NarrowShareQuerySet:
    shares = narrow_shares_to(member, today).filter(connection__server=server_id)
    return shares.select_related("connection__server")


class Acceptances:
    """Looks accepted versions up one share at a time. `BulkResolver` has a preloaded one."""

    def of(self, share: NarrowShare, among: Collection[str]) -> Iterable[AcceptedVersion]:
        return share.accepted.filter(version__in=among).select_related("member")

    def is_by_manager(self, accepted: AcceptedVersion) -> bool:
        return accepted.share.connection.allows(accepted.member, Level.MANAGE)


def connections_covered_by(
    shares: Iterable[NarrowShare], chain: Collection[str], acceptances: Acceptances | None = None
) -> list[Connection]:
    """The connections that one member's `shares` allow for a call made by the versions `chain`.

    Every version on the way must be accepted, or delegation would lend the share to other agents.
    """
    acceptances = acceptances or Acceptances()
    anywhere: set[Connection] = set()
    covered: dict[Connection, set[str]] = {}
    for share in shares:
        versions = covered.setdefault(share.connection, set())
        if not share.through:
            anywhere.add(share.connection)
        elif chain:
            rows = acceptances.of(share, chain)
            versions.update(row.version for row in rows if acceptances.is_by_manager(row))
    return [
        connection
        for connection, versions in covered.items()
        if connection in anywhere or (chain and versions.issuperset(chain))
    ]


@receiver(checking_private_data)
def has_connections_beyond_copier(user: User, copier: Member, **_: Any) -> bool:
    """Whether `user` owns a connection, or was given one that `copier` may not use."""
    connections = Connection.objects
    given = connections.filter(Q(user_grants__user=user) | Q(narrow_shares__member__user=user))
    return (
        connections.filter(owner__user=user).exists()
        or given.exclude(pk__in=connections.restrict(copier)).exists()
    )


def _audit_details(share: NarrowShare) -> dict[str, str]:
    return {
        "audience": audience_label(share.audience),
        "through": share.through_name,
        "until": share.until.isoformat() if share.until else "",
    }
