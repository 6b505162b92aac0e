"""Finding the runs and gateway calls that a member may see, and stopping a run."""

from datetime import UTC, date, datetime, time
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Subquery

from accounts.audit import audit
from accounts.models import Level, Member
from agents.models import Agent
from core.db.paging import PAGE_SIZE, Page, first_rows, newest_first, page_of
from runs.lifecycle import cancel_run
from runs.models import Run
from tools.models import ToolCall
from workflows.models import Workflow

GATEWAY = "gateway"


def find_runs(member: Member, cursor: str = "", **filters: Any) -> Page[Run]:
    """`filters` are lookups on `Run`. An agent or a run-as in them is of the member's organization.

    Asked for `visible_to` newest first, a database reads the whole organization's runs to find a
    quiet member's few. So candidates come from the narrowest index, and are then checked.
    """
    runs = newest_first(Run.objects.filter(**filters), cursor)
    if not member.is_admin:
        managed = Agent.objects.restrict(member, Level.MANAGE)
        workflows = Workflow.objects.restrict(member, Level.MANAGE)
        sources = [
            runs.filter(run_as=member),
            _latest_of_each(runs, "agent", managed),
            runs.filter(of_workflow__workflow__in=workflows),
        ]
        if "agent" in filters:
            sources = [runs] if filters["agent"].allows(member, Level.MANAGE) else sources[:1]
    elif filters.keys() & {"agent", "run_as"}:
        sources = [runs]
    else:
        sources = [runs.filter(organization=member.organization_id)]
    ids = [pk for source in sources for pk in first_rows(source.values_list("pk", flat=True))]
    is_visible = Exists(Run.objects.visible_to(member).filter(pk=OuterRef("pk")))
    found = Run.objects.filter(is_visible, pk__in=ids).select_related("run_as__user")
    return page_of(found.defer("input", "output", "error"))


def _latest_of_each(runs: QuerySet[Run], field: str, owners: QuerySet[Any]) -> QuerySet[Run]:
    """No run older than a full page of any one owner's runs can be on the page."""
    own = runs.filter(**{field: OuterRef("pk")}).values("created_at")
    ends = owners.annotate(end=Subquery(own[PAGE_SIZE : PAGE_SIZE + 1])).values_list("pk", "end")
    floors = dict(ends)
    floor = max(filter(None, floors.values()), default=None)
    runs = runs.filter(**{f"{field}__in": list(floors)})
    return runs.filter(created_at__gte=floor) if floor else runs


def gateway_calls(member: Member) -> QuerySet[ToolCall]:
    """Calls made outside any run: an admin sees everyone's outline, and others their own."""
    whose = {"organization": member.organization_id} if member.is_admin else {"member": member}
    return ToolCall.objects.filter(surface=GATEWAY, **whose).exclude(job__startswith="run.")


def find_gateway_calls(member: Member, cursor: str = "", /, **filters: Any) -> Page[ToolCall]:
    calls = gateway_calls(member).filter(**filters).select_related("member__user")
    outlines = calls.defer("arguments", "wire_result", "summary", "checkpoint")
    return page_of(first_rows(newest_first(outlines, cursor)))


def day_bounds(since: date | None, until: date | None) -> dict[str, datetime]:
    """Lookups for whole days in UTC, as times that an index can seek to."""
    ends = {"created_at__gte": (since, time.min), "created_at__lte": (until, time.max)}
    return {name: datetime.combine(day, at, UTC) for name, (day, at) in ends.items() if day}


@transaction.atomic
def stop_run(member: Member, run: Run) -> None:
    """Whoever may see a run may stop it: its run-as member, the agent's managers and admins."""
    by = "" if member.pk == run.run_as_id else f" by {member.email}"
    if cancel_run(run, f"The run was stopped{by}."):
        audit(member, "stopped", run)
