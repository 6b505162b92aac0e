"""The call that a tool, script or agent step makes: its arguments, retries and value."""

import asyncio
from typing import Any

from django.utils import timezone

from core.json_values import as_text
from core.stages import in_stage
from runs.supervisor import RunFailed
from tools.calls.call_path import call_tool
from tools.calls.context import Ask, WaitingForPerson
from tools.calls.records import cancel_calls, finish_call, reopen_call
from tools.calls.results import LOST, Result
from tools.calls.summaries import result_value
from tools.models import ToolCall
from workflows.attempts import is_in_doubt, set_aside
from workflows.definition import Step
from workflows.dry_runs import was_skipped
from workflows.file_inputs import file_ids
from workflows.models import StepRecord
from workflows.scope import Scope
from workflows.step_records import (
    State,
    failure_of,
    may_begin,
    name_step,
    update_record,
    wait_until,
)
from workflows.waiting import time_of_retry

# A longer pause before a retry is only a row, as a Wait is.
LONGEST_SLEEP_SECONDS = 10


async def run_call(scope: Scope, step: Step, record: StepRecord) -> None:
    context = scope.context_of(step)
    ask = Ask(step.approval, tuple(step.approvers), scope.version.author_id)
    while not record.is_finished:
        if record.wake_at and not context.on_samples:
            if (
                seconds := (record.wake_at - timezone.now()).total_seconds()
            ) > LONGEST_SLEEP_SECONDS:
                wait_until(scope, record.wake_at)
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


def _prepare_call(scope: Scope, step: Step, record: StepRecord) -> dict[str, Any] | None:
    """The call's arguments, or None if the step is skipped."""
    call = scope.run.calls().filter(key=record.key).first()
    if call and record.wake_at:
        with scope.supervisor.writing():
            update_record(scope, record, attempts=record.attempts + 1, wake_at=None)
            if step.makes_calls:
                set_aside(scope.run, call)
            else:
                # The same call, so that its approval holds.
                reopen_call(scope.context, call)
    if call:
        return call.arguments
    return _build_arguments(step, scope) if may_begin(scope, step, record) else None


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
        update_record(scope, record, state=State.SKIPPED)
    elif not call.is_error:
        update_record(scope, record, state=State.SUCCEEDED, value=step_value(step, call))
    elif is_in_doubt(scope.run, call, look_inside=step.makes_calls):
        raise failure_of(record, _reason(step, call), "its outcome is unknown", in_doubt=True)
    elif time := time_of_retry(step.retry, call, record.attempts):
        update_record(scope, record, wake_at=time)
    elif call.status == ToolCall.Status.REJECTED:
        raise failure_of(record, call.summary, "it was not approved", "was rejected")
    else:
        tries = f"It was tried {record.attempts} times. " if record.attempts > 1 else ""
        raise failure_of(record, tries + _reason(step, call), _kind_of_failure(step, call))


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


def _build_arguments(step: Step, scope: Scope) -> dict[str, Any]:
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
        return {LOST: f"step {name_step(step.id, record.key)}"}
    if step.kind == "agent":
        return record.result.wire.get("structuredContent", record.result.text)
    if step.kind == "code":
        return record.result.value["result"]
    return result_value(record)
