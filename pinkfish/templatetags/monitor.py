"""What pages of lower packages show of runs' versions and of calls whose outcome is unknown."""

from collections.abc import Iterable
from typing import Any

from django import template

from accounts.models import Member
from agents.models import AgentVersion, Budget
from pinkfish.monitor.outcomes import calls_to_settle, can_go_on, run_of
from runs.models import Run
from tools.models import ToolCall
from workflows.models import WorkflowRun

register = template.Library()

SHOWN_AT_ONCE = 20


@register.inclusion_tag("monitor/budget_notices.html")
def budget_notices(member: Member) -> dict[str, Any]:
    return {"budgets": list(Budget.objects.visible_to(member).nearly_used().filter(limit__gt=0))}


@register.simple_tag
def describe_runs(runs: Iterable[Run]) -> list[dict[str, Any]]:
    """Each run with its version and whether a call is in doubt, in a fixed number of queries."""
    runs = list(runs)
    of_agents = AgentVersion.objects.filter(pk__in=[run.version_id for run in runs])
    numbers = dict(of_agents.values_list("pk", "number"))
    numbers |= WorkflowRun.objects.filter(run__in=runs).values_list("run", "version__number")
    calls = ToolCall.objects.filter(job__in=[run.job for run in runs], status="unknown")
    in_doubt = set(calls.values_list("job", flat=True))
    return [
        {
            "run": run,
            "version": _version_label(numbers, run.version_id or run.pk),
            "in_doubt": run.job in in_doubt,
        }
        for run in runs
    ]


def _version_label(numbers: dict[Any, int | None], key: Any) -> str:
    if key not in numbers:
        return ""
    return f"Version {numbers[key]}" if numbers[key] else "Draft"


@register.inclusion_tag("monitor/outcome_card.html")
def outcome_card(record: ToolCall, viewer: Member, with_link: bool = False) -> dict[str, Any]:
    """The caller has checked that the call is `viewer`'s to settle."""
    run = run_of(record)
    is_own = run and run.run_as_id == viewer.pk
    return {
        "record": record,
        "run": run,
        "with_link": with_link,
        "is_own": is_own,
        "goes_on": can_go_on(viewer, run),
    }


@register.inclusion_tag("monitor/to_settle.html")
def outcomes_to_settle(member: Member) -> dict[str, Any]:
    calls = calls_to_settle(member).defer("wire_result").order_by("-created_at")
    shown = list(calls[: SHOWN_AT_ONCE + 1])
    return {
        "calls": shown[:SHOWN_AT_ONCE],
        "has_more": len(shown) > SHOWN_AT_ONCE,
        "viewer": member,
    }
