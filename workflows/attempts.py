"""Making room for another attempt at what failed, while all that took effect is kept.

Callers hold the run's lock.
"""

from collections.abc import Iterable

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Concat, Substr

from core.db.prefixes import begins_with
from core.errors import Refused
from runs.events import append_event
from runs.keys import ITEM_MARK, REPLACED_MARK
from runs.models import Event, Run
from tools.models import ToolCall
from workflows.models import StepRecord, WorkflowVersion

Status, State = ToolCall.Status, StepRecord.State


def is_in_doubt(run: Run, call: ToolCall, *, look_inside: bool = True) -> bool:
    """Whether the outcome of the call, or of one that it made, is unknown."""
    inner = _calls_within(run, call.key).filter(status=Status.UNKNOWN)
    return call.status == Status.UNKNOWN or (look_inside and inner.exists())


def progress_within(run: Run, key: str) -> set[str]:
    """The keys of the writes and finished steps within a call, or with "" within the run."""
    prefix = key and f"{key}/"
    calls = run.calls().filter(Q(writes=True) | Q(repeatable=False), status=Status.SUCCEEDED)
    return {
        each
        for rows in (calls, run.step_records.filter(is_finished=True))
        for each in rows.filter(begins_with("key", prefix)).values_list("key", flat=True)
    }


def steps_halfway(run: Run, within: str = "") -> set[str]:
    """The ids of a workflow's scripts, agents and workflows that stopped after some progress."""
    keys = {key.removeprefix(within and f"{within}/") for key in progress_within(run, within)}
    unfinished = {key.partition("/")[0] for key in keys} - keys
    return {key.partition(ITEM_MARK)[0] for key in unfinished}


def own_calls(run: Run, within: str) -> QuerySet[ToolCall]:
    """The calls that the run, or the call `within`, made itself, without replaced attempts."""
    calls = _calls_within(run, within) if within else run.calls()
    named = calls.annotate(own_key=Substr("key", len(within) + 2 if within else 1))
    return named.exclude(own_key__contains="/").exclude(own_key__contains=REPLACED_MARK)


def failed_calls(run: Run, within: str = "") -> list[ToolCall]:
    """Those of a workflow's steps that did not succeed, and past which it has not gone on."""
    finished = run.step_records.filter(within=within, is_finished=True).values("key")
    failed = own_calls(run, within).exclude(status=Status.SUCCEEDED).exclude(key__in=finished)
    return list(failed.defer("wire_result"))


def reopen_steps(run: Run, within: str = "") -> None:
    """Let a workflow's unfinished steps and items run again."""
    for call in failed_calls(run, within):
        set_aside(run, call)
    unfinished = run.step_records.filter(within=within, is_finished=False)
    unfinished.update(state=State.OPEN, error="", attempts=1)


def set_aside(run: Run, call: ToolCall) -> None:
    """Move a failed call to another key, so that its own key makes a new call.

    What it did within stays, for the new call to go on from, unless nothing took effect.
    """
    keeps_place = bool(progress_within(run, call.key))
    if keeps_place:
        _reopen_within(run, call)
    else:
        run.turns.filter(_at_or_within("thread", call.key)).delete()
        run.step_records.filter(begins_with("key", f"{call.key}/")).delete()
    run.step_records.filter(key=call.key).update(wake_at=None)
    old, new = call.key, f"{call.key}{REPLACED_MARK}{call.pk.hex[:8]}"
    moved = Q(key=old) if keeps_place else _at_or_within("key", old)
    renamed = Concat(Value(new), Substr("key", len(old) + 1))
    # On record, this problem would go on asking for a connection.
    run.calls().filter(moved, problem=ToolCall.Problem.CONNECTION).update(problem="")
    run.calls().filter(moved).update(key=renamed)
    run.pauses().filter(moved).update(key=renamed)
    if not keeps_place:
        before = run.events.filter(created_at__lt=call.created_at).values_list("number", flat=True)
        _move_events(run.events.filter(number__gt=before.last() or 0), old, new)


def _at_or_within(field: str, key: str) -> Q:
    # The first part alone lets an index serve.
    return begins_with(field, key) & (Q(**{field: key}) | begins_with(field, f"{key}/"))


def _reopen_within(run: Run, call: ToolCall) -> None:
    if call.name.startswith("workflow_"):
        _require_known_version(run, call)
        reopen_steps(run, call.key)
        return
    # A script or an agent has acted on its earlier failures, so only the latest are tried again.
    inner = own_calls(run, call.key).defer("wire_result").order_by("created_at")
    turns = list(run.turns.filter(thread=call.key))
    if turns and not turns[-1].reply.get("calls"):
        append_event(run, Event.Kind.RESTART, turn=turns[-1].key, reason="")
        turns.pop().delete()
    latest = inner.filter(key__startswith=f"{turns[-1].key}.") if turns else list(inner)[-1:]
    for each in latest:
        if each.is_error:
            set_aside(run, each)


def _require_known_version(run: Run, call: ToolCall) -> None:
    """Before steps had records, nothing told which version a nested workflow ran."""
    newer = WorkflowVersion.objects.filter(
        workflow__organization=run.organization_id,
        workflow__slug=call.name.partition("_")[2],
        number__gt=0,
        created_at__gt=call.created_at,
    )
    if not run.step_records.filter(within=call.key).exists() and newer.exists():
        raise Refused(f"“{call.title}” has changed since, so going on could repeat a write.")


def _move_events(events: Iterable[Event], old: str, new: str) -> None:
    for event in events:
        name = "turn" if "turn" in event.data else "key"
        key = event.data.get(name, "")
        if key == old or key.startswith(f"{old}/"):
            event.data[name] = new + key.removeprefix(old)
            event.save(update_fields=["data"])


def _calls_within(run: Run, key: str) -> QuerySet[ToolCall]:
    return run.calls().filter(begins_with("key", f"{key}/"))
