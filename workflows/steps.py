"""Running a workflow's steps.

Each step and item has a record and a call under one fixed key, so a run can start again from the
top and repeat nothing.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NoReturn

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from core.db.fields import storable
from core.db.prefixes import begins_with
from core.stages import gather_all, in_stage
from runs.models import ITEM_MARK, Event, Run
from runs.supervisor import OUT_OF_TIME, RunFailed
from tools.calls.arguments import shape_error
from tools.calls.call_path import call_tool
from tools.calls.context import Ask, CallContext, ToolError, Via, WaitingForPerson
from tools.calls.records import cancel_calls, finish_call, reopen_call
from tools.calls.results import LOST, Result
from tools.calls.summaries import result_value
from tools.models import ToolCall
from workflows.attempts import is_in_doubt, set_aside
from workflows.definition import Step, walk_steps
from workflows.dry_runs import answer_from_samples, stop_before_write, was_skipped
from workflows.file_inputs import file_ids
from workflows.models import StepRecord, WorkflowRun, WorkflowVersion
from workflows.references import references_in
from workflows.scope import Scope, item_numbers
from workflows.starting import check_connections
from workflows.values import BadReference, as_text
from workflows.waiting import end_of_wait, time_of_retry

MAX_ITEMS = 10_000
MAX_REASON_LENGTH = 2000
ITEMS_READ_AT_ONCE = 50
# A longer pause before a retry is only a row, as a Wait is.
LONGEST_SLEEP_SECONDS = 10
LONGEST_WAIT_IN_A_TEST = timedelta(minutes=1)

NOT_MET = "its condition was not met"

State = StepRecord.State
Data = dict[str, Any]
Work = Callable[[Scope, Step, StepRecord], Awaitable[None]]


class StepFailed(ToolError):
    """`cause` names the step and the kind of failure, and holds none of the run's content."""

    def __init__(self, message: str, cause: str, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        # A write may have happened, so nothing may go on until a person says.
        self.in_doubt = in_doubt


async def run_workflow(run: Run, context: CallContext) -> Any:
    link = await in_stage(_runnable_link, run)
    if link.stops_before_writes:
        context = replace(context, stand_in=stop_before_write)
    if link.samples is not None:
        stand_in = partial(answer_from_samples, link.samples)
        context = replace(context, stand_in=stand_in, on_samples=True)
    try:
        return await run_steps(context, link.version, run.input)
    except StepFailed as failure:
        raise RunFailed(str(failure), cause=failure.cause) from None


def _runnable_link(run: Run) -> WorkflowRun:
    link = WorkflowRun.objects.select_related("version__workflow").filter(run=run).first()
    if link is None:
        raise RunFailed("The workflow was deleted.")
    if not (link.version.workflow.enabled and link.version.workflow.allows(run.run_as)):
        raise RunFailed("This workflow is no longer available to you.", "Access was lost.")
    if link.samples is None and not (run.calls().exists() or run.step_records.exists()):
        checked = check_connections(run.run_as, link.version, run.picks, run.versions)
        if not checked.is_ready:
            raise RunFailed(checked.message, "A connection or a tool is missing.")
    return link


async def run_steps(
    outer: CallContext,
    version: WorkflowVersion,
    inputs: Data,
    within: str = "",
    *,
    is_new: bool = False,
) -> Any:
    """Return the output, or raise `StepFailed`. `within` is the key of the call to it, if any."""
    via = (*outer.via, Via(f"workflow:{version.workflow_id}", str(version.pk)))
    definition = version.parsed
    scope = Scope(replace(outer, via=via), version, definition, inputs, within, definition.steps)
    if not (is_new or await in_stage(scope.records.filter(within=within).exists)):
        scope = replace(scope, may_lack_records=True)
    await _run_in_order(scope, definition.steps)
    cause = "The output could not be made"
    try:
        output = await in_stage(scope.expand, definition.output)
    except BadReference as error:
        raise StepFailed(f"{cause}. {error}", cause) from None
    if fault := shape_error({"output": output}):
        raise StepFailed(fault.replace("The arguments", "The output's values"), cause)
    return output


async def _run_in_order(scope: Scope, steps: list[Step]) -> None:
    for step, record in zip(steps, await in_stage(scope.records_of, steps), strict=True):
        if not record.is_finished:
            await _run_guarded(_run_loop if step.for_each else _run_once, scope, step, record)


async def _run_guarded(work: Work, scope: Scope, step: Step, record: StepRecord) -> None:
    """Do a step's or an item's work. Its failure is recorded, and raised unless it may go on."""
    scope.supervisor.check()
    try:
        return await work(scope, step, record)
    except BadReference as error:
        failure = _failure(record, str(error), "a value could not be worked out")
    except StepFailed as error:
        failure = error
    goes_on = step.on_error == "continue" and not failure.in_doubt
    await in_stage(_record_failure, scope, step, record, str(failure), goes_on=goes_on)
    if not goes_on:
        raise failure
    return None


def _failure(
    record: StepRecord, reason: str, kind: str, verb: str = "failed", *, in_doubt: bool = False
) -> StepFailed:
    label = f"Step {_name_of(record.step, record.key)}"
    message = f"{label} {verb}. {reason[:MAX_REASON_LENGTH]}"
    return StepFailed(message, f"{label} {verb}: {kind}", in_doubt=in_doubt)


def _name_of(step_id: str, key: str) -> str:
    numbers = ".".join(map(str, item_numbers(key)))
    return f'"{step_id}"' + (numbers and f", item {numbers},")


def _record_failure(
    scope: Scope, step: Step, record: StepRecord, message: str, *, goes_on: bool
) -> None:
    state = State.CONTINUED if goes_on else State.FAILED
    with scope.supervisor.writing():
        _store(scope, record, state=state, error=storable(message))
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


def _store(scope: Scope, record: StepRecord, **changes: Any) -> None:
    if "state" in changes:
        is_finished = changes["state"] not in (State.OPEN, State.FAILED)
        changes |= {"is_finished": is_finished, "wake_at": None}
    changes["version"] = scope.version.pk
    for name, value in changes.items():
        setattr(record, name, value)
    with scope.supervisor.writing():
        record.save(update_fields=None if record._state.adding else list(changes))


def _skip(scope: Scope, record: StepRecord, reason: str, **changes: Any) -> None:
    with scope.supervisor.writing():
        _store(scope, record, state=State.FILTERED if record.loop else State.SKIPPED, **changes)
        if not (scope.marks or _is_shown_as_skipped(scope, record, reason)):
            scope.supervisor.emit(Event.Kind.SKIP, key=record.key, reason=reason)


def _is_shown_as_skipped(scope: Scope, record: StepRecord, reason: str) -> bool:
    data = {"key": record.key, "reason": reason}
    return (
        scope.may_lack_records and scope.run.events.filter(kind=Event.Kind.SKIP, data=data).exists()
    )


async def _run_once(scope: Scope, step: Step, record: StepRecord) -> None:
    run = {"wait": _run_wait, "steps": _run_group}.get(step.kind, _run_call)
    await run(scope, step, record)


def _may_begin(scope: Scope, step: Step, record: StepRecord) -> bool:
    """Whether the step's condition holds. If not, it is recorded as skipped."""
    if not step.condition or (record.loop and not _condition_reads_item(step)):
        return True
    is_decided = not scope.marks and _is_shown_as_skipped(scope, record, NOT_MET)
    if is_decided or not scope.holds(step.condition):
        _skip(scope, record, NOT_MET)
    return not record.is_finished


def _condition_reads_item(step: Step) -> bool:
    paths = (path for each in references_in(step.condition) for path in each.expression.reads)
    own = ((), ("items",), ("items", step.id))
    return any(path[:2] in own or path[0] in ("item", "index") for path in paths)


# Groups and waits


async def _run_group(scope: Scope, step: Step, record: StepRecord) -> None:
    def choose_branch() -> None:
        if step.otherwise:
            _store(scope, record, branch="steps" if scope.holds(step.condition) else "else")
        elif _may_begin(scope, step, record):
            _store(scope, record, branch="steps")

    if not record.branch:
        await in_stage(choose_branch)
    if not record.is_finished:
        steps = step.branches[record.branch]
        await _run_in_order(scope, steps)
        await in_stage(
            lambda: _store(scope, record, state=State.SUCCEEDED, value=scope.values_of(steps))
        )


async def _run_wait(scope: Scope, step: Step, record: StepRecord) -> None:
    def begin_or_end() -> None:
        if not record.wake_at and _may_begin(scope, step, record):
            end = end_of_wait(scope.expand(step.wait))
            is_long = end - timezone.now() > LONGEST_WAIT_IN_A_TEST
            if scope.context.on_samples or (scope.context.stand_in and is_long):
                _skip(scope, record, "a test does not wait that long")
            else:
                _store(scope, record, wake_at=end)
        if record.wake_at and record.wake_at <= timezone.now():
            ended = record.wake_at.isoformat(timespec="seconds")
            _store(scope, record, state=State.SUCCEEDED, value=ended)

    await in_stage(begin_or_end)
    if record.wake_at:
        _wait_until(scope, record.wake_at)


def _wait_until(scope: Scope, time: datetime) -> NoReturn:
    scope.supervisor.wake_by(time)
    raise WaitingForPerson


# Loops


async def _run_loop(scope: Scope, step: Step, record: StepRecord) -> None:
    if record.total is None:
        await in_stage(_list_items, scope, step, record)
    if record.is_finished:
        return
    try:
        await _Loop(scope, step, record).run()
    except (RunFailed, asyncio.CancelledError):
        if scope.marks or not scope.supervisor.is_out_of_time:
            raise
        sentences = [OUT_OF_TIME.format(settings.PINKFISH_RUN_SECONDS)]
        # The limit's own cancellation may arrive only now. A stage runs to its end all the same.
        with suppress(asyncio.CancelledError):
            await in_stage(lambda: sentences.extend(_where_it_stopped(scope, step, record)))
        raise RunFailed(" ".join(sentences), cause=" ".join(sentences)) from None
    await in_stage(_end_loop, scope, record)


def _list_items(scope: Scope, step: Step, record: StepRecord) -> None:
    if not (_condition_reads_item(step) or _may_begin(scope, step, record)):
        return
    items = scope.expand(step.for_each)
    if not isinstance(items := [] if items is None else items, list):
        raise BadReference(f"{step.for_each.strip()} is not a list.")
    if len(items) > MAX_ITEMS:
        raise BadReference(f"It has {len(items):,} items, and may have at most {MAX_ITEMS:,}.")
    rows = [
        scope.new_record(step, key=f"{record.key}{ITEM_MARK}{index:04}", loop=record.key, item=item)
        for index, item in enumerate(items)
    ]
    with scope.supervisor.writing():
        _store(scope, record, total=len(items))
        StepRecord.objects.bulk_create(rows, batch_size=500)


class _Loop:
    """Works through a loop's unfinished items in order. One that waits keeps its place."""

    def __init__(self, scope: Scope, step: Step, record: StepRecord) -> None:
        self.scope, self.step, self.record = scope, step, record
        self.upcoming: deque[StepRecord] = deque()
        self.last_read = ""
        self.reading = asyncio.Lock()
        self.failures: dict[str, StepFailed] = {}
        self.waiting = False

    async def run(self) -> None:
        await gather_all(self._work() for _ in range(self.step.at_once))
        if self.failures:
            if self.waiting:
                await in_stage(self._cancel_waiting_calls)
            in_order = [self.failures[key] for key in sorted(self.failures)]
            raise max(in_order, key=lambda failure: failure.in_doubt)
        if self.waiting:
            raise WaitingForPerson

    async def _work(self) -> None:
        # After a failure, the items under way end by themselves, and no other begins.
        while (item := await self._next_item()) and not self.failures:
            try:
                await _run_guarded(_run_once, self.scope.for_item(self.step, item), self.step, item)
            except StepFailed as failure:
                self.failures[item.key] = failure
            except WaitingForPerson:
                self.waiting = True
                return

    async def _next_item(self) -> StepRecord | None:
        async with self.reading:
            if not self.upcoming:
                items = _unfinished_items(self.scope, self.record).filter(key__gt=self.last_read)
                self.upcoming += await in_stage(lambda: list(items[:ITEMS_READ_AT_ONCE]))
            if not self.upcoming:
                return None
            self.last_read = self.upcoming[-1].key
            return self.upcoming.popleft()

    def _cancel_waiting_calls(self) -> None:
        scope = self.scope
        with scope.supervisor.writing():
            for _, each in walk_steps([self.step]):
                within = scope.key_of(each) + ITEM_MARK
                for call in cancel_calls(scope.context.job, "Another item failed.", within):
                    scope.supervisor.call_changed(call)


def _unfinished_items(scope: Scope, loop: StepRecord) -> QuerySet[StepRecord]:
    return scope.records.filter(loop=loop.key, is_finished=False).order_by("key")


def _where_it_stopped(scope: Scope, step: Step, loop: StepRecord) -> Iterator[str]:
    """Name the first item that is not done. A write that was under way has been let finish."""
    done = scope.run.calls().filter(status=ToolCall.Status.SUCCEEDED)
    unfinished = _unfinished_items(scope, loop)
    for item in unfinished[: step.at_once]:
        if call := done.filter(key=item.key).first():
            _store(scope, item, state=State.SUCCEEDED, value=step_value(step, call))
    if first := unfinished.first():
        yield f'Step "{step.id}" stopped at item {item_numbers(first.key)[-1]} of {loop.total}.'


def _end_loop(scope: Scope, record: StepRecord) -> None:
    items = scope.records.filter(loop=record.key).order_by("key")
    if not items.exclude(state=State.FILTERED).exists():
        _skip(scope, record, "there was no item to run it for")
        return
    failed = items.filter(state=State.CONTINUED)
    error = failed.values_list("error", flat=True).first() or ""
    if error and (count := failed.count()) > 1:
        error = f"{count:,} items failed. The first: {error}"
    _store(scope, record, state=State.CONTINUED if error else State.SUCCEEDED, error=error)


# Calls


async def _run_call(scope: Scope, step: Step, record: StepRecord) -> None:
    context = scope.context_of(step)
    ask = Ask(step.approval, tuple(step.approvers), scope.version.author_id)
    while not record.is_finished:
        if record.wake_at and not context.on_samples:
            if (
                seconds := (record.wake_at - timezone.now()).total_seconds()
            ) > LONGEST_SLEEP_SECONDS:
                _wait_until(scope, record.wake_at)
            await asyncio.sleep(seconds)
        if (arguments := await in_stage(_prepare_call, scope, step, record)) is None:
            return
        try:
            call = await call_tool(context, step.calls, arguments, record.key, ask=ask)
        except RunFailed as failure:
            if scope.supervisor.is_out_of_time:
                raise
            # An agent could not go on, which fails only its step.
            call = await in_stage(_fail_call, scope, record, str(failure))
        if not call.is_finished:
            raise WaitingForPerson
        await in_stage(_take_result, scope, step, record, call)


def _prepare_call(scope: Scope, step: Step, record: StepRecord) -> Data | None:
    """The call's arguments, or None if the step is skipped."""
    call = scope.run.calls().filter(key=record.key).first()
    if call and record.wake_at:
        with scope.supervisor.writing():
            _store(scope, record, attempts=record.attempts + 1, wake_at=None)
            if step.makes_calls:
                set_aside(scope.run, call)
            else:
                # The same call, so that its approval holds.
                reopen_call(scope.context, call)
    if call:
        return call.arguments
    return _build_arguments(step, scope) if _may_begin(scope, step, record) else None


def _fail_call(scope: Scope, record: StepRecord, reason: str) -> ToolCall:
    with scope.supervisor.writing():
        cancel_calls(scope.context.job, reason, within=f"{record.key}/")
        call = scope.run.calls().get(key=record.key)
        return finish_call(scope.context, call, Result.error(reason), ToolCall.Status.FAILED)


def _take_result(scope: Scope, step: Step, record: StepRecord, call: ToolCall) -> None:
    """Record the step's value, or when it is tried again. Otherwise raises `StepFailed`."""
    if step.kind == "agent" and not call.is_error and is_in_doubt(scope.run, call):
        # Its reply rests on a doubt, so it is asked again once a person has settled that.
        call = _fail_call(scope, record, "The outcome of a call that its agent made is unknown.")
    if was_skipped(call):
        _store(scope, record, state=State.SKIPPED)
    elif not call.is_error:
        _store(scope, record, state=State.SUCCEEDED, value=step_value(step, call))
    elif is_in_doubt(scope.run, call, look_inside=step.makes_calls):
        raise _failure(record, _reason(step, call), "its outcome is unknown", in_doubt=True)
    elif time := time_of_retry(step.retry, call, record.attempts):
        _store(scope, record, wake_at=time)
    elif call.status == ToolCall.Status.REJECTED:
        raise _failure(record, call.summary, "it was not approved", "was rejected")
    else:
        tries = f"It was tried {record.attempts} times. " if record.attempts > 1 else ""
        raise _failure(record, tries + _reason(step, call), _kind_of_failure(step, call))


def _reason(step: Step, call: ToolCall) -> str:
    report = call.result.value
    return report["error"] if step.kind == "code" and isinstance(report, dict) else call.summary


def _kind_of_failure(step: Step, call: ToolCall) -> str:
    problems: dict[str, str] = {
        ToolCall.Problem.TOOL: "its tool is not available",
        ToolCall.Problem.ARGUMENTS: "its arguments were invalid",
        ToolCall.Problem.CONNECTION: "there was no usable connection",
    }
    if call.retry_after is not None:
        return "its server did not answer"
    own = {"agent": "its agent or model could not go on", "code": "its script failed"}
    return problems.get(call.problem) or own.get(step.kind, "its tool reported an error")


def _build_arguments(step: Step, scope: Scope) -> Data:
    if step.kind == "agent":
        message = scope.expand(step.message)
        more = {"files": file_ids(scope.expand(step.files)), "output_schema": step.output_schema}
        text = "" if message is None else as_text(message)
        return {"message": text} | {name: value for name, value in more.items() if value}
    if step.kind == "code":
        return {"code": step.code, "values": scope.expand(step.values)}
    # An argument whose reference has no value is left out, as an optional one would be.
    arguments = scope.expand(step.arguments).items()
    return {name: v for name, v in arguments if v is not None or step.arguments[name] is None}


def step_value(step: Step, record: ToolCall) -> Any:
    """What later steps read as `steps.<id>`, from the step's finished call."""
    if record.result.is_lost:
        return {LOST: f"step {_name_of(step.id, record.key)}"}
    if step.kind == "agent":
        return record.result.wire.get("structuredContent", record.result.text)
    if step.kind == "code":
        return record.result.value["result"]
    return result_value(record)
