"""The pages that show a member's pauses outside their chats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.sessions.backends.base import SessionBase
from django.core.paginator import Paginator
from django.db.models import Count, Exists, Func, Max, OuterRef, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils import timezone
from django.utils.safestring import SafeString
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest
from accounts.middleware import active_memberships, enter_organization
from accounts.models import Member
from accounts.sign_in.required_sign_on import may_enter
from accounts.sockets import AccessLost, MemberConsumer
from approvals.cards import render_card
from approvals.models import Pause
from approvals.origins import Origin, origins_of
from approvals.pauses import MAX_REASON_LENGTH, inbox_group
from core.db.prepared import prepared_values

PAGE_SIZE = 20
RECENT = 10
# Higher layers count what else waits in a member's inbox.
OTHER_COUNTS: list[Callable[[Member], int]] = []


@dataclass(frozen=True)
class Entry:
    pause: Pause
    origin: Origin | None
    viewer: Member

    @property
    def card(self) -> SafeString:
        return render_card(self.pause, self.viewer)


@prepared_values
def _approval_count(member: Member, now: datetime) -> QuerySet[Any, Any]:
    count = Func(1, function="COUNT")  # `Count` would group the rows
    return Pause.objects.to_approve_by(member, now).order_by().values_list(count)


def _count_for(member: Member) -> int:
    return _approval_count(member, timezone.now())[0][0] + _count_others(member)


def _count_others(member: Member) -> int:
    return sum(count(member) for count in OTHER_COUNTS)


def counts_in_other_organizations(member: Member, session: SessionBase) -> dict[Member, int]:
    """How many approvals wait for this person in each other organization that has any."""
    others = [each for each in active_memberships(member.user) if each != member]
    return {each: n for each in others if may_enter(each, session) and (n := _count_for(each))}


def count_approvals(member: Member, session: SessionBase) -> int:
    """How many approvals wait for this person, in all of their organizations."""
    return _count_for(member) + sum(counts_in_other_organizations(member, session).values())


def inbox_version(member: Member, elsewhere: dict[Member, int]) -> str:
    """Changes whenever something starts or stops waiting, here or in the other organizations."""
    waiting = Pause.objects.pending_for(member)
    return "{count} {latest} {others} {elsewhere}".format(
        **waiting.aggregate(count=Count("pk"), latest=Max("created_at")),
        others=_count_others(member),
        elsewhere=list(elsewhere.values()),
    )


@require_safe
@never_cache
def inbox(request: MemberRequest) -> HttpResponse:
    member = request.member
    # Read first, so that a change during the other queries makes the page look again.
    elsewhere = counts_in_other_organizations(member, request.session)
    version = inbox_version(member, elsewhere)
    newest_first = Pause.objects.with_people().order_by("-created_at")
    to_approve = newest_first.to_approve_by(member)
    page = Paginator(to_approve, PAGE_SIZE).get_page(request.GET.get("page"))
    others = newest_first.pending_for(member).exclude(pk__in=to_approve.values("pk"))
    context = {
        "version": version,
        "page": page,
        "elsewhere": elsewhere,
        "max_reason_length": MAX_REASON_LENGTH,
        "to_approve": _entries(page, member),
        "others": _entries(others[:PAGE_SIZE], member),
        "settled": [Entry(pause, None, member) for pause in _recently_settled(member)],
    }
    return render(request, "approvals/inbox.html", context)


@require_safe
@never_cache
def pause_page(request: MemberRequest, pk: UUID) -> HttpResponse:
    member = request.member
    # An email may lead here from another of the person's organizations.
    for other in Member.objects.filter(user=member.user_id).exclude(pk=member.pk):
        if Pause.objects.visible_to(other).filter(pk=pk).exists():
            enter_organization(request, other.organization_id)
            return redirect("approvals:pause", pk=pk)
    version = inbox_version(member, counts_in_other_organizations(member, request.session))
    pause = get_object_or_404(Pause.objects.visible_to(member).with_people(), pk=pk)
    [entry] = _entries([pause], member)
    return render(request, "approvals/pause.html", {"version": version, "entry": entry})


def _recently_settled(member: Member) -> list[Pause]:
    """The latest decided approvals. Two indexed queries avoid sorting the whole history."""
    settled = Pause.objects.approvals().visible_to(member)
    settled = settled.exclude(status=Pause.Status.PENDING, expires_at__gt=timezone.now())
    own = settled.filter(member=member).order_by("-created_at")[:RECENT]
    named = Pause.approvers.through.objects.filter(
        Exists(settled.filter(pk=OuterRef("pause"))), member=member
    )
    latest = settled.filter(
        pk__in=list(named.order_by("-pk").values_list("pause", flat=True)[:RECENT])
    )
    return sorted({*own, *latest}, key=lambda pause: pause.created_at, reverse=True)[:RECENT]


def _entries(found: Iterable[Pause], viewer: Member) -> list[Entry]:
    pauses = list(found)
    origins = origins_of(pauses, viewer)
    return [Entry(pause, origins.get(pause.job), viewer) for pause in pauses]


class InboxConsumer(MemberConsumer):
    _sent: dict[str, Any] | None = None

    def open(self, **route: Any) -> str:
        return inbox_group(self.member.user_id)

    def read(self) -> dict[str, Any] | None:
        member = self.viewers.select_related("user").first()
        if member is None:
            raise AccessLost
        elsewhere = counts_in_other_organizations(member, self.session)
        count = _count_for(member) + sum(elsewhere.values())
        version = inbox_version(member, elsewhere)
        before, self._sent = self._sent, {"count": count, "version": version}
        return None if before == self._sent else self._sent


_inbox: Any = InboxConsumer.as_asgi()
socket_routes: list[Any] = [path("ws/approvals/", _inbox)]
