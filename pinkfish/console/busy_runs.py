"""Whose runs are queued or running, and stopping them in bulk."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Min, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse

from accounts.access import MemberRequest
from accounts.models import Member, Organization
from pinkfish.console.base import NavigationEntry, admin_url, confirmation_page, site
from pinkfish.console.overview import Concern, Item, register_concern
from runs.lifecycle import stop_runs
from runs.models import Run, RunQuerySet
from triggers.models import Trigger

# With this many runs at once, a member or a trigger shows in the overview.
MANY_RUNS = 50
ROWS_SHOWN = 100


@dataclass(frozen=True)
class Load:
    """The runs of a trigger, or those of a member that no trigger started."""

    starter: Trigger | Member
    running: int
    queued: int
    oldest: datetime

    @property
    def kind(self) -> str:
        return "trigger" if isinstance(self.starter, Trigger) else "member"

    @property
    def url(self) -> str:
        is_outside = isinstance(self.starter, Member) and self.starter.is_outside
        return "" if is_outside else admin_url(self.starter)

    @property
    def stop_url(self) -> str:
        return reverse(f"admin:stop_runs_of_{self.kind}", args=[self.starter.pk])


def find_loads(organization: Organization) -> list[Load]:
    """The largest first."""
    figures = {
        "running": Count("pk", filter=Q(status=Run.Status.RUNNING)),
        "queued": Count("pk", filter=Q(status=Run.Status.QUEUED)),
        "oldest": Min("created_at"),
    }
    loads = []
    for field, runs, starters in (
        ("source", _busy(organization).filter(_by_trigger(organization)), Trigger.objects.all()),
        (
            "run_as",
            _busy(organization).exclude(_by_trigger(organization)),
            Member.identities.select_related("user"),
        ),
    ):
        rows = {row.pop(field): row for row in runs.values(field).annotate(**figures)}
        loads += [Load(each, **rows[each.pk]) for each in starters.filter(pk__in=rows)]
    return sorted(loads, key=lambda load: -(load.running + load.queued))


def _busy(organization: Organization) -> RunQuerySet:
    statuses = [Run.Status.QUEUED, Run.Status.RUNNING]
    return Run.objects.filter(organization=organization, status__in=statuses)


def _by_trigger(organization: Organization) -> Q:
    """The runs of a deleted trigger count as their member's."""
    return Q(source__in=Trigger.objects.filter(organization=organization).values("pk"))


@register_concern
def piled_up_runs(organization: Organization) -> Concern:
    items = [
        Item(
            str(load.starter),
            f"{load.running:,} running, {load.queued:,} queued",
            load.stop_url,
            load.oldest,
        )
        for load in find_loads(organization)
        if load.running + load.queued >= MANY_RUNS
    ]
    advice = "A model or a server may be hanging. You can stop these runs together."
    return Concern("Runs piling up", advice, items, url=reverse("admin:busy_runs"))


@site.page("runs/", "busy_runs", NavigationEntry("Oversight", 5, "Runs in progress", "monitor"))
def busy_runs(request: MemberRequest) -> HttpResponse:
    loads = find_loads(request.member.organization)[:ROWS_SHOWN]
    return site.render(request, "console/busy_runs.html", title="Runs in progress", loads=loads)


@site.page("runs/member/<uuid:pk>/stop/", "stop_runs_of_member")
def stop_members_runs(request: MemberRequest, pk: UUID) -> HttpResponse:
    organization = request.member.organization
    member = get_object_or_404(Member.identities, organization=organization, pk=pk)
    runs = _busy(organization).filter(run_as=member).exclude(_by_trigger(organization))
    return _confirm_and_stop(request, member, runs, "Their triggers’ runs go on.")


@site.page("runs/trigger/<uuid:pk>/stop/", "stop_runs_of_trigger")
def stop_triggers_runs(request: MemberRequest, pk: UUID) -> HttpResponse:
    organization = request.member.organization
    trigger = get_object_or_404(Trigger, organization=organization, pk=pk)
    runs = _busy(organization).filter(source=trigger.pk)
    return _confirm_and_stop(request, trigger, runs, "It starts new ones until it is switched off.")


def _confirm_and_stop(
    request: MemberRequest, starter: Trigger | Member, runs: RunQuerySet, note: str
) -> HttpResponse:
    back = reverse("admin:busy_runs")
    if request.method != "POST":
        explanation = (
            f"Queued or running now: {runs.count():,}. What they have done stays done, and runs "
            f"that wait for a person are kept. {note}"
        )
        title = f"Stop the runs of {starter}?"
        return confirmation_page(request, title, explanation, "Stop runs", back)
    count = stop_runs(request.member, runs, starter)
    messages.success(request, f"Stopped {count:,} run{pluralize(count)}.")
    return redirect(back)
