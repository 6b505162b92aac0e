"""What a change would break, found by making it in a transaction that is then rolled back.

Each layer registers a source that lists what works, and for whom. What is listed before the change
and not after it, the change breaks. So nobody restates the access rules here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from accounts.audit import SYSTEM
from accounts.models import Member, Organization, Shareable
from accounts.sharing import Audience, is_admin_over, unshare


@dataclass(frozen=True)
class WorkingAccess:
    """`target` works for the members with these ids. `part` names one of several needs."""

    target: Shareable
    people: Set[UUID]
    part: str = ""


@dataclass(frozen=True)
class Breakage:
    kind: str  # "agent", "connection", …
    name: str | None  # None where the person who asks may not see the object
    people: tuple[Member, ...] = ()
    why: str = ""  # said in place of `people`


AccessSource = Callable[[Organization], Iterable[WorkingAccess]]
ACCESS_SOURCES: list[AccessSource] = []


def register_access_source(source: AccessSource) -> AccessSource:
    """A source runs while the database is locked, so it must make a fixed number of queries."""
    ACCESS_SOURCES.append(source)
    return source


def impact_of(asker: Member, change: Callable[[], object]) -> list[Breakage]:
    """What `change` would break. It is rolled back, so it may only touch the database."""
    return _describe_losses(asker, _access_lost_by(asker.organization, change))


def impact_of_unsharing(asker: Member, target: Shareable, audience: Audience) -> list[Breakage]:
    return impact_of(asker, lambda: unshare(SYSTEM, target, audience))


def impact_of_deleting(asker: Member, target: Shareable) -> list[Breakage]:
    return impact_of(asker, type(target).objects.filter(pk=target.pk).delete)


def impact_of_deactivating(asker: Member, member: Member) -> list[Breakage]:
    """What stops of the member's own, and what stops for others."""
    leaving = Member.objects.filter(pk=member.pk)
    losses = _access_lost_by(asker.organization, lambda: leaving.update(is_active=False))
    for target, people in losses.items():
        if target.owner_id != member.pk:
            people.discard(member.pk)
    return _describe_losses(asker, losses)


def _access_lost_by(
    organization: Organization, change: Callable[[], object]
) -> dict[Shareable, set[UUID]]:
    before = _read_access(organization)
    with transaction.atomic():
        change()
        after = _read_access(organization)
        transaction.set_rollback(True)
    losses: dict[Shareable, set[UUID]] = defaultdict(set)
    for (target, part), people in before.items():
        losses[target] |= people - after.get((target, part), set())
    return losses


def _read_access(organization: Organization) -> dict[tuple[Shareable, str], Set[UUID]]:
    found = (each for source in ACCESS_SOURCES for each in source(organization))
    return {(each.target, each.part): each.people for each in found}


def _describe_losses(asker: Member, losses: dict[Shareable, set[UUID]]) -> list[Breakage]:
    members = asker.organization.members.by_email()
    visible = {
        pk
        for model in {type(target) for target in losses}
        for pk in model.objects.restrict(asker).values_list("pk", flat=True)
    }
    breakages = [
        Breakage(
            kind=str(target._meta.verbose_name),
            name=target.name if is_admin_over(asker, target) or target.pk in visible else None,
            people=tuple(member for member in members if member.pk in people),
        )
        for target, people in losses.items()
        if people
    ]
    return sorted(breakages, key=lambda each: (each.kind, each.name is None, each.name or ""))
