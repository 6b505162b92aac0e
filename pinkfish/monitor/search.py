"""Finding the runs and gateway calls that a member may see, and stopping a run."""

from datetime import UTC, date, datetime, time
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from accounts.audit import audit
from accounts.models import Member
from core.db.paging import Page, limit_to_page, make_page, newest_first
from gateway.models import GATEWAY
from runs.lifecycle import cancel_run
from runs.models import Run
from tools.models import ToolCall


def gateway_calls(member: Member) -> QuerySet[ToolCall]:
    """Calls made outside any run: an admin sees everyone's outline, and others their own."""
    whose = {"organization": member.organization_id} if member.is_admin else {"member": member}
    return ToolCall.objects.filter(surface=GATEWAY, **whose).exclude(job__startswith="run.")


def find_gateway_calls(member: Member, cursor: str = "", /, **filters: Any) -> Page[ToolCall]:
    calls = gateway_calls(member).filter(**filters).select_related("member__user")
    outlines = calls.defer("arguments", "wire_result", "summary", "checkpoint")
    return make_page(limit_to_page(newest_first(outlines, cursor)))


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
