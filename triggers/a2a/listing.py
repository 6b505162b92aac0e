"""A caller's tasks, a page at a time, with the one that changed last first."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from a2a import types
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.errors import InvalidParamsError
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from django.db.models import OuterRef, Q, QuerySet, Subquery

from approvals.models import Pause
from core.db.fields import storable
from runs.models import Event, Run
from triggers.a2a.access import own_tasks
from triggers.a2a.task_format import STATES, build_task, pending_pauses, sort_pauses, task_state
from triggers.callers.admission import Caller

TIME_FORMAT = "%Y%m%dT%H%M%S.%f"


def list_tasks_page(caller: Caller, params: types.ListTasksRequest) -> types.ListTasksResponse:
    validate_history_length(params)
    size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    matching = _filter_tasks(caller, params)
    rest = matching.filter(_after_token(params.page_token)).order_by("-changed_at", "-pk")
    runs = list(rest[: size + 1])
    # Files go as links, or a page could hold 100 MB.
    tasks = (
        build_task(caller.trigger, run, pending_pauses(run), inline=False) for run in runs[:size]
    )
    return types.ListTasksResponse(
        tasks=[apply_history_length(task, params) for task in tasks],
        next_page_token=_page_token(runs[size - 1]) if len(runs) > size else "",
        page_size=size,
        total_size=matching.count(),
    )


def _filter_tasks(caller: Caller, params: types.ListTasksRequest) -> QuerySet[Any]:
    # Without an identity, nothing tells this caller's tasks from those of the key's other holders.
    runs = own_tasks(caller) if caller.claims else Run.objects.none()
    if params.context_id:
        runs = runs.filter(a2a__context_id=storable(params.context_id))
    if params.status:
        runs = runs.filter(_in_state(runs, params.status))
    changes = Event.objects.filter(run=OuterRef("pk"), kind=Event.Kind.STATUS).order_by("-number")
    dated = runs.annotate(changed_at=Subquery(changes.values("created_at")[:1]))
    if params.HasField("status_timestamp_after"):
        return dated.filter(changed_at__gte=params.status_timestamp_after.ToDatetime(UTC))
    return dated


def _in_state(runs: QuerySet[Run], state: Any) -> Q:
    """A filter for the runs in this task state. A waiting run's depends on its pauses."""
    waiting = list(runs.filter(status=Run.Status.WAITING).select_related(None).only("status"))
    pauses: dict[str, list[Pause]] = {run.job: [] for run in waiting}
    for pause in sort_pauses(Pause.objects.pending().filter(job__in=pauses).defer("details")):
        pauses[pause.job].append(pause)
    fitting = [run.pk for run in waiting if task_state(run, pauses[run.job]) == state]
    statuses = {each for each in STATES if STATES[each] == state} - {Run.Status.WAITING}
    return Q(pk__in=fitting) | Q(status__in=statuses)


def _page_token(run: Any) -> str:
    return f"{run.changed_at:{TIME_FORMAT}}_{run.pk}"


def _after_token(token: str) -> Q:
    if not token:
        return Q()
    moment, _, last = token.partition("_")
    try:
        changed_at, pk = datetime.strptime(moment, TIME_FORMAT).replace(tzinfo=UTC), UUID(last)
    except ValueError:
        raise InvalidParamsError("This pageToken did not come from a page of tasks.") from None
    return Q(changed_at__lt=changed_at) | Q(changed_at=changed_at, pk__lt=pk)
