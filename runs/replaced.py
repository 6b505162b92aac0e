"""What is left of the runs that an edit or "Try again" replaced: the changes that they made."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from runs.models import Run
from tools.models import ToolCall

# Their tools only add files to the conversation.
FILE_MAKERS = ("artifacts_", "data-analysis_")


def changes_made(jobs: Collection[str], writing_tool: str = "") -> QuerySet[ToolCall]:
    """The calls of these jobs, at any depth, that changed something or may have.

    With `writing_tool`, all calls of that name: their records may be older than that knowledge.
    """
    made = (ToolCall.Status.SUCCEEDED, ToolCall.Status.UNKNOWN)
    calls = ToolCall.objects.filter(job__in=jobs, status__in=made, started_at__isnull=False)
    calls = calls.filter(name=writing_tool) if writing_tool else calls.filter(writes=True)
    for prefix in FILE_MAKERS:
        calls = calls.exclude(name__startswith=prefix)
    return calls


@dataclass(frozen=True)
class Change:
    title: str
    status: str
    count: int


@dataclass(frozen=True)
class Attempt:
    run: Run
    changes: list[Change]


def attempts_replaced_by(run: Run) -> list[Attempt]:
    if run.replaces_from is None or run.conversation_id is None:
        return []
    earlier = Run.objects.filter(
        conversation=run.conversation_id, position__range=(run.replaces_from, run.position - 1)
    )
    runs = list(earlier.only("input").order_by("position"))
    counted = changes_made([each.job for each in runs]).values_list("job", "title", "status")
    changes = defaultdict(list)
    for job, *change in counted.annotate(count=Count("pk")).order_by("title", "status"):
        changes[job].append(Change(*change))
    return [Attempt(each, changes[each.job]) for each in runs]
