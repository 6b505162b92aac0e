"""Running a workflow's steps.

Each step and item has a record and a call under one fixed key, so a run can start again from the
top and repeat nothing.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from core.stages import gather_all, in_stage
from runs.keys import ITEM_MARK, item_numbers
from runs.models import Run
from runs.supervisor import OUT_OF_TIME, RunFailed
from tools.calls.arguments import shape_error
from tools.calls.context import CallContext, Via, WaitingForPerson
from tools.calls.records import cancel_calls
from tools.models import ToolCall
from workflows.definition import Step, walk_steps
from workflows.dry_runs import answer_from_samples, stop_before_write
from workflows.models import StepRecord, WorkflowRun, WorkflowVersion
from workflows.scope import Scope
from workflows.starting import check_connections
from workflows.step_calls import run_call, step_value
from workflows.step_records import (
    State,
    StepFailed,
    condition_reads_item,
    failure_of,
    may_begin,
    record_failure,
    skip_step,
    update_record,
    wait_until,
)
from workflows.values import BadReference
from workflows.waiting import end_of_wait

MAX_ITEMS = 10_000
ITEMS_READ_AT_ONCE = 50
LONGEST_WAIT_IN_A_TEST = timedelta(minutes=1)

Work = Callable[[Scope, Step, StepRecord], Awaitable[None]]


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
    inputs: dict[str, Any],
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
        failure = failure_of(record, str(error), "a value could not be worked out")
    except StepFailed as error:
        failure = error
    goes_on = step.on_error == "continue" and not failure.in_doubt
    await in_stage(record_failure, scope, step, record, str(failure), goes_on=goes_on)
    if not goes_on:
        raise failure
    return None


async def _run_once(scope: Scope, step: Step, record: StepRecord) -> None:
    run = {"wait": _run_wait, "steps": _run_group}.get(step.kind, run_call)
    await run(scope, step, record)


# Groups and waits


async def _run_group(scope: Scope, step: Step, record: StepRecord) -> None:
    def choose_branch() -> None:
        if step.otherwise:
            update_record(scope, record, branch="steps" if scope.holds(step.condition) else "else")
        elif may_begin(scope, step, record):
            update_record(scope, record, branch="steps")

    if not record.branch:
        await in_stage(choose_branch)
    if not record.is_finished:
        steps = step.branches[record.branch]
        await _run_in_order(scope, steps)
        await in_stage(
            lambda: update_record(
                scope, record, state=State.SUCCEEDED, value=scope.values_of(steps)
            )
        )


async def _run_wait(scope: Scope, step: Step, record: StepRecord) -> None:
    def begin_or_end() -> None:
        if not record.wake_at and may_begin(scope, step, record):
            end = end_of_wait(scope.expand(step.wait))
            is_long = end - timezone.now() > LONGEST_WAIT_IN_A_TEST
            if scope.context.on_samples or (scope.context.stand_in and is_long):
                skip_step(scope, record, "a test does not wait that long")
            else:
                update_record(scope, record, wake_at=end)
        if record.wake_at and record.wake_at <= timezone.now():
            ended = record.wake_at.isoformat(timespec="seconds")
            update_record(scope, record, state=State.SUCCEEDED, value=ended)

    await in_stage(begin_or_end)
    if record.wake_at:
        wait_until(scope, record.wake_at)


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
    if not (condition_reads_item(step) or may_begin(scope, step, record)):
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
        update_record(scope, record, total=len(items))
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
            update_record(scope, item, state=State.SUCCEEDED, value=step_value(step, call))
    if first := unfinished.first():
        yield f'Step "{step.id}" stopped at item {item_numbers(first.key)[-1]} of {loop.total}.'


def _end_loop(scope: Scope, record: StepRecord) -> None:
    items = scope.records.filter(loop=record.key).order_by("key")
    if not items.exclude(state=State.FILTERED).exists():
        skip_step(scope, record, "there was no item to run it for")
        return
    failed = items.filter(state=State.CONTINUED)
    error = failed.values_list("error", flat=True).first() or ""
    if error and (count := failed.count()) > 1:
        error = f"{count:,} items failed. The first: {error}"
    update_record(scope, record, state=State.CONTINUED if error else State.SUCCEEDED, error=error)
