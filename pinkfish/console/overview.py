"""The front page: what needs an admin's attention. Any topic may add a concern."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from accounts.access import MemberRequest
from accounts.hand_over import models_to_hand_over
from accounts.models import Organization
from approvals.models import Pause
from pinkfish.access_preview.preview import broken_pins
from pinkfish.console.base import NavigationEntry, admin_url, site
from pinkfish.console.connections import needing_reconnect
from runs.models import Run
from tools.servers.changes import changes_for_admins, count_by_server

SHOWN = 5


@dataclass(frozen=True)
class Item:
    """One line of a concern. It never holds a conversation, a run's error or a call's arguments."""

    name: str
    detail: str
    url: str = ""
    time: datetime | None = None


@dataclass(frozen=True)
class Concern:
    """A section of the front page. With no items, it is listed as being in order."""

    title: str
    advice: str
    items: Sequence[Item]
    # Where `items` are only the first few.
    total: int | None = None
    url: str = ""

    @property
    def count(self) -> int:
        return self.total or len(self.items)

    @property
    def shown(self) -> Sequence[Item]:
        return self.items[:SHOWN] if self.url else self.items


Check = Callable[[Organization], Concern]
CHECKS: list[Check] = []


def register_concern(check: Check) -> Check:
    CHECKS.append(check)
    return check


@site.page("", "index", NavigationEntry("", 0, "Overview", "monitor"))
def front_page(request: MemberRequest) -> HttpResponse:
    organization = request.member.organization
    concerns = [check(organization) for check in CHECKS]
    return site.render(
        request,
        "console/front_page.html",
        title="Overview",
        concerns=[each for each in concerns if each.items],
        in_order=[each for each in concerns if not each.items],
        has_model=organization.language_models.exists(),
    )


RECENT = timedelta(days=1)


@register_concern
def failing_pins(organization: Organization) -> Concern:
    items = [
        Item(
            pin.agent.name,
            f"Its pin on {pin.server} fails for {len(pin.people)} "
            f"{pluralize(pin.people, 'person,people')}",
            admin_url(pin.agent),
        )
        for pin in broken_pins(organization)
    ]
    return Concern("Broken pins", "The builder can share the connection, or pin another.", items)


@register_concern
def connections_to_renew(organization: Organization) -> Concern:
    items = [
        Item(each.name, f"{each.server}, owned by {each.owner}", admin_url(each))
        for each in needing_reconnect(organization.connections.all())
    ]
    url = f"{reverse('admin:connections_connection_changelist')}?status=reconnect"
    return Concern("Connections to renew", "Their owners can reconnect them.", items, url=url)


@register_concern
def failing_servers(organization: Organization) -> Concern:
    failing = organization.servers.exclude(sync_error="")
    return Concern(
        "Servers that fail to list",
        "The tools that they last listed stay.",
        [Item(each.name, each.sync_error, admin_url(each), each.synced_at) for each in failing],
        url=f"{reverse('admin:connections_server_changelist')}?status=failing",
    )


@register_concern
def changed_tools(organization: Organization) -> Concern:
    changes = changes_for_admins().filter(tool__server__organization=organization)
    items = [
        Item(name, f"{n:,} tool{pluralize(n)}", reverse("tools:tool_changes", args=[slug]), time)
        for slug, name, n, time in count_by_server(changes)
    ]
    return Concern("Changed tools", "Models follow what a server says about its tools.", items)


@register_concern
def failed_runs(organization: Organization) -> Concern:
    failed = Run.objects.filter(
        organization=organization, status=Run.Status.FAILED, created_at__gt=timezone.now() - RECENT
    )
    items = [
        Item(
            run.title, f"Ran as {run.run_as}", reverse("monitor:run", args=[run.pk]), run.created_at
        )
        for run in failed.select_related("run_as__user").order_by("-created_at")[:SHOWN]
    ]
    url = f"{reverse('monitor:list')}?status=failed"
    return Concern(
        "Failed runs", "Of those begun in the last 24 hours.", items, failed.count(), url
    )


@register_concern
def waiting_approvals(organization: Organization) -> Concern:
    waiting = Pause.objects.pending().filter(organization=organization, kind=Pause.Kind.APPROVAL)
    oldest = waiting.select_related("member__user").prefetch_related("approvers__user")[:SHOWN]
    items = [
        Item(
            each.title,
            f"Waits for {', '.join(map(str, each.approvers.all())) or each.member}",
            time=each.created_at,
        )
        for each in oldest
    ]
    advice = "The oldest first. One that expires counts as rejected."
    return Concern("Waiting approvals", advice, items, waiting.count())


@register_concern
def things_to_hand_over(organization: Organization) -> Concern:
    left = Counter(
        each.owner
        for model in models_to_hand_over()
        for each in model.objects.filter(
            organization=organization, owner__is_active=False
        ).select_related("owner__user")
    )
    items = [
        Item(str(owner), f"Still owns {n} thing{pluralize(n)}", admin_url(owner, "hand_over"))
        for owner, n in left.items()
        if owner
    ]
    return Concern("Things to hand over", "Their owners have been deactivated.", items)
