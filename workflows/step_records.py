"""Recording what became of a step or an item: it begins, is skipped, waits or fails."""

from datetime import datetime
from typing import Any, NoReturn

from django.db.models import Q

from core.db.fields import storable
from core.db.prefixes import begins_with
from runs.keys import ITEM_MARK, item_numbers
from runs.models import Event
from tools.calls.context import ToolError, WaitingForPerson
from workflows.definition import Step, walk_steps
from workflows.models import StepRecord
from workflows.references import references_in
from workflows.scope import Scope

MAX_REASON_LENGTH = 2000

NOT_MET = "its condition was not met"

State = StepRecord.State


class StepFailed(ToolError):
    """`cause` names the step and the kind of failure, and holds none of the run's content."""

    def __init__(self, message: str, cause: str, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        # A write may have happened, so nothing may go on until a person says.
        self.in_doubt = in_doubt


def failure_of(
    record: StepRecord, reason: str, kind: str, verb: str = "failed", *, in_doubt: bool = False
) -> StepFailed:
    label = f"Step {name_step(record.step, record.key)}"
    message = f"{label} {verb}. {reason[:MAX_REASON_LENGTH]}"
    return StepFailed(message, f"{label} {verb}: {kind}", in_doubt=in_doubt)


def name_step(step_id: str, key: str) -> str:
    numbers = ".".join(map(str, item_numbers(key)))
    return f'"{step_id}"' + (numbers and f", item {numbers},")


def record_failure(
    scope: Scope, step: Step, record: StepRecord, message: str, *, goes_on: bool
) -> None:
    state = State.CONTINUED if goes_on else State.FAILED
    with scope.supervisor.writing():
        update_record(scope, record, state=state, error=storable(message))
        if goes_on and not (step.branches or scope.run.calls().filter(key=record.key).exists()):
            # No call shows this failure in the timeline.
            reason = "a value could not be worked out, and the run went on"
            scope.supervisor.emit(
                Event.Kind.SKIP, key=record.key.removesuffix(scope.marks), reason=reason
            )
        if goes_on and step.branches:
            # The failure within the group is dealt with, so no resume comes back to it.
            failed = scope.records.filter(state=State.FAILED)
            for _, each in walk_steps([step]):
                key = scope.key_of(each)
                for ours in (Q(key=key), begins_with("key", key + ITEM_MARK)):
                    failed.filter(ours).update(state=state, is_finished=True)


def update_record(scope: Scope, record: StepRecord, **changes: Any) -> None:
    if "state" in changes:
        is_finished = changes["state"] not in (State.OPEN, State.FAILED)
        changes |= {"is_finished": is_finished, "wake_at": None}
    changes["version"] = scope.version.pk
    for name, value in changes.items():
        setattr(record, name, value)
    with scope.supervisor.writing():
        record.save(update_fields=None if record._state.adding else list(changes))


def skip_step(scope: Scope, record: StepRecord, reason: str, **changes: Any) -> None:
    with scope.supervisor.writing():
        update_record(
            scope, record, state=State.FILTERED if record.loop else State.SKIPPED, **changes
        )
        if not (scope.marks or _is_shown_as_skipped(scope, record, reason)):
            scope.supervisor.emit(Event.Kind.SKIP, key=record.key, reason=reason)


def _is_shown_as_skipped(scope: Scope, record: StepRecord, reason: str) -> bool:
    data = {"key": record.key, "reason": reason}
    return (
        scope.may_lack_records and scope.run.events.filter(kind=Event.Kind.SKIP, data=data).exists()
    )


def may_begin(scope: Scope, step: Step, record: StepRecord) -> bool:
    """Whether the step's condition holds. If not, it is recorded as skipped."""
    if not step.condition or (record.loop and not condition_reads_item(step)):
        return True
    is_decided = not scope.marks and _is_shown_as_skipped(scope, record, NOT_MET)
    if is_decided or not scope.holds(step.condition):
        skip_step(scope, record, NOT_MET)
    return not record.is_finished


def condition_reads_item(step: Step) -> bool:
    paths = (path for each in references_in(step.condition) for path in each.expression.reads)
    own = ((), ("items",), ("items", step.id))
    return any(path[:2] in own or path[0] in ("item", "index") for path in paths)


def wait_until(scope: Scope, time: datetime) -> NoReturn:
    scope.supervisor.wake_by(time)
    raise WaitingForPerson
