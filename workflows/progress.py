"""How far each step of a workflow's run has got. It holds none of the run's content."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, Max, Min, Q, Sum

from runs.keys import step_of
from runs.models import Event, Run
from tools.models import ToolCall
from workflows.attempts import own_calls
from workflows.definition import Definition, Step
from workflows.models import StepRecord, WorkflowRun

Status, State = ToolCall.Status, StepRecord.State

ENDED = ("succeeded", "skipped", "continued")


@dataclass
class StepProgress:
    step: Step
    # pending, running, waiting, succeeded, skipped, failed, continued, unknown or cancelled
    state: str = "pending"
    steps: list["StepProgress"] = field(default_factory=list)
    otherwise: list["StepProgress"] = field(default_factory=list)
    # Of a loop's items, or of the passes of a step inside a loop. `done` includes `failed`.
    total: int = 0
    done: int = 0
    failed: int = 0
    kept: int = 0  # those of `done` that a resume does not come back to
    until: datetime | None = None  # the end of a Wait, or of the pause before a retry
    attempts: int = 0


@dataclass
class _Tally:
    records: Counter[str] = field(default_factory=Counter)  # by state, without its items
    items: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)  # by status
    total: int = 0
    until: datetime | None = None
    attempts: int = 0
    branches: set[str] = field(default_factory=set)  # those that were taken


def outline(definition: Definition) -> list[StepProgress]:
    return _tree(definition.steps, {}, Run.Status.QUEUED)


def run_progress(run: Run) -> list[StepProgress]:
    """Its steps as a tree, in a fixed number of queries. Empty if it is no workflow's run."""
    link = WorkflowRun.objects.select_related("version", "run").filter(run=run).first()
    return _tree(link.version.parsed.steps, _tallies(run), link.run.status) if link else []


def _tallies(run: Run) -> dict[str, _Tally]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    groups = run.step_records.filter(within="").values("step", "state", "branch")
    for row in groups.annotate(
        own=Count("pk", Q(loop="")),
        of_items=Count("pk", ~Q(loop="")),
        listed=Sum("total", default=0),
        until=Min("wake_at"),
        most=Max("attempts"),
    ):
        tally = tallies[row["step"]]
        tally.records[row["state"]] += row["own"]
        tally.items[row["state"]] += row["of_items"]
        tally.total += row["listed"]
        tally.until = min(filter(None, (tally.until, row["until"])), default=None)
        tally.attempts = max(tally.attempts, row["most"])
        tally.branches |= {row["branch"]} - {""}
    calls = own_calls(run, "").only("key", "status")
    if tallies:
        calls = calls.exclude(status=Status.SUCCEEDED)
    else:
        # A run from before steps had records has only its calls and events.
        for event in run.events.filter(kind=Event.Kind.SKIP):
            tallies[event.data["key"]].records[State.SKIPPED] = 1
    for call in calls:
        tallies[step_of(call.key)].calls[call.status] += 1
    return tallies


def _tree(
    steps: Sequence[Step], tallies: Mapping[str, _Tally], status: str, untouched: str = "pending"
) -> list[StepProgress]:
    return [_progress(step, tallies, status, untouched) for step in steps]


def _progress(
    step: Step, tallies: Mapping[str, _Tally], status: str, untouched: str
) -> StepProgress:
    tally = tallies.get(step.id) or _Tally()
    counts = (tally.items if step.for_each else tally.records) or tally.calls
    state = _state(tally, status) or untouched
    progress = StepProgress(step, state, attempts=tally.attempts)
    progress.total = tally.total or counts.total()
    progress.failed = counts[State.FAILED] + counts[State.CONTINUED]
    progress.done = counts.total() - counts[State.OPEN]
    progress.kept = progress.done - counts[State.FAILED]
    progress.until = tally.until if status in Run.UNFINISHED else None
    for key, steps in step.branches.items():
        is_passed_by = state in ENDED or (step.otherwise and tally.branches - {key})
        inner = _tree(steps, tallies, status, "skipped" if is_passed_by else "pending")
        setattr(progress, "steps" if key == "steps" else "otherwise", inner)
    if step.branches and any(e.state == "unknown" for e in progress.steps + progress.otherwise):
        progress.state = "unknown"
    return progress


def _state(tally: _Tally, status: str) -> str:
    records, calls = tally.records, tally.calls
    if calls[Status.UNKNOWN]:
        return "unknown"
    if records[State.FAILED]:
        return "failed"
    if records[State.OPEN] or calls[Status.STARTED] or calls[Status.WAITING]:
        if status not in Run.UNFINISHED:
            return "cancelled"
        is_paused = tally.until or calls[Status.WAITING] or status == Run.Status.WAITING
        return "waiting" if is_paused and not calls[Status.STARTED] else "running"
    for state in (State.CONTINUED, State.SUCCEEDED, State.SKIPPED):
        if records[state]:
            return state
    if calls[Status.CANCELLED]:
        return "cancelled"
    if calls.total() > calls[Status.SUCCEEDED]:
        # While the run goes on, its record is about to say how the step takes it.
        return "running" if status in Run.UNFINISHED else "failed"
    return "succeeded" if calls else ""
