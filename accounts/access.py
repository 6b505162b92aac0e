"""Looking an object up for a member. Forbidden and missing give the same answer."""

from collections import defaultdict
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django_htmx.middleware import HtmxDetails

from accounts.models import Level, Member, Organization, Shareable

S = TypeVar("S", bound=Shareable)


class MemberRequest(HttpRequest):
    """What a view gets, unless it is marked `login_not_required`."""

    member: Member
    htmx: HtmxDetails


def access(model: type[S], member: Member, level: Level = Level.RUN, **lookup: Any) -> S:
    """The object that matches `lookup`, if `member` holds `level` on it. Raises `Http404`."""
    return get_object_or_404(model.objects.restrict(member, level), **lookup)


class Holders:
    """The access check in bulk: which members of an organization may use which objects."""

    def __init__(self, organization: Organization) -> None:
        active = Member.objects.active().filter(organization=organization)
        self.members = list(active.by_email())
        self.everyone = frozenset(member.pk for member in self.members)
        self._of_user = {member.user_id: member.pk for member in self.members}
        self.in_group: dict[int, set[UUID]] = defaultdict(set)
        for member_id, group_id in active.values_list("pk", "user__groups"):
            self.in_group[group_id].add(member_id)

    def of(self, targets: QuerySet, level: Level = Level.RUN) -> dict[UUID, set[UUID]]:
        """The ids of the members who hold `level`, by the id of each of `targets`."""
        model: type[Shareable] = targets.model
        codenames = model.codenames_giving(level)
        user_grants, group_grants = (
            grants.objects.filter(content_object__in=targets, permission__codename__in=codenames)
            for grants in model.grant_models()
        )
        holders: dict[UUID, set[UUID]] = defaultdict(set)
        for target_id, owner_id in targets.values_list("pk", "owner"):
            holders[target_id] |= self.everyone & {owner_id}
        for target_id, user_id in user_grants.values_list("content_object", "user"):
            if user_id in self._of_user:
                holders[target_id].add(self._of_user[user_id])
        for target_id, group_id in group_grants.values_list("content_object", "group"):
            holders[target_id] |= self.in_group[group_id]
        return holders
