"""Running a script to its end. Each tool call is made once, despite waits and crashes."""

import json
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.core.signing import BadSignature
from django.utils.text import Truncator

from approvals.models import Pause
from core.db.fields import storable
from core.db.prefixes import begins_with
from core.schemas.validation import is_nested_deeper
from core.stages import in_stage, in_thread
from tools.calls.arguments import decode_arguments
from tools.calls.call_path import call_tool
from tools.calls.context import Call, CallContext, Supervisor, WaitingForPerson
from tools.calls.records import cancel_calls, finish_call
from tools.calls.results import LOST, Result
from tools.calls.summaries import result_value
from tools.catalog import find_tool
from tools.embedded.sandbox.script import Answer, ScriptState
from tools.embedded.sandbox.segment import AtToolCall, Failed, Finished, ScriptSegment
from tools.models import ToolCall

MAX_CALLS = 200
MAX_SAVED_BYTES = 200_000_000
MAX_ANSWER_DEPTH = 100
REMARK_CHARACTERS = 300


async def run_script(call: Call, code: str, values: dict[str, Any]) -> Result:
    """Run or resume the script. Raises `WaitingForPerson` while one of its calls waits."""
    try:
        script = ScriptState.of(call.record)
    except BadSignature:
        reason = "The script's saved state cannot be verified, so it was not resumed."
        await in_stage(_cancel_inner_calls, call, reason)
        return _script_result(ScriptState(), Failed(reason))
    return _script_result(script, await _run_segments(call, code, _encodable(values), script))


def _cancel_inner_calls(call: Call, reason: str) -> None:
    with call.context.supervisor.writing():
        for record in cancel_calls(call.record.job, reason, within=f"{call.record.key}/"):
            call.context.supervisor.call_changed(record)


async def _run_segments(
    call: Call, code: str, values: dict[str, Any], script: ScriptState
) -> Finished | Failed:
    context = call.context
    began = time.monotonic() - script.seconds
    answer = await _make_call(call, script) if script.dump else None
    while not isinstance(answer, Failed):
        context.supervisor.check()
        outcome = await ScriptSegment(code, script, values).run(context.member.pk, answer)
        script.seconds = time.monotonic() - began
        if not isinstance(outcome, AtToolCall):
            return outcome
        script.calls += 1
        if fault := _exceeded_limit(script):
            return Failed(fault)
        if outcome.by_plain_name and not await in_stage(find_tool, context, script.tool):
            answer = {"undefined": script.tool}
            continue
        # Saved before the call, so that a crash at any point comes back to this call's key.
        await in_thread(_save_state, call, script)
        answer = await _make_call(call, script)
    return answer


def _save_state(call: Call, script: ScriptState) -> None:
    checkpoint = script.signed(call.record)
    call.save_checkpoint(checkpoint)
    script.saved_bytes += len(checkpoint)


def _exceeded_limit(script: ScriptState) -> str | None:
    if script.calls > MAX_CALLS:
        return f"A script may make at most {MAX_CALLS} tool calls."
    if script.saved_bytes > MAX_SAVED_BYTES:
        return "The script held too much data across its tool calls. Keep only what it needs."
    if script.seconds > settings.PINKFISH_RUN_SECONDS:
        return f"The script ran for more than {settings.PINKFISH_RUN_SECONDS} seconds."
    return None


async def _make_call(call: Call, script: ScriptState) -> Answer | Failed:
    if script.tool == call.record.name:
        return {"error": "A script cannot start another script."}
    context = _context_for(call.context, script.arguments)
    record = await call_tool(
        context, script.tool, script.arguments, f"{call.record.key}/{script.calls}"
    )
    if not record.is_finished:
        raise WaitingForPerson
    is_earlier = record.created_at < call.record.created_at
    if is_earlier and not await in_stage(_is_same_call, context, script, record):
        return Failed(
            f"Call {script.calls} of the script is not the one that its earlier attempt made "
            f"({record.name}), so going on could repeat a write."
        )
    if _is_in_workflow(context) and await in_stage(_fail_if_in_doubt, context, record):
        # The script cannot catch this: once a person has settled it, it goes on from this call.
        return Failed(f"{record.name}: {record.summary}")
    return await in_thread(_read_answer, script, record)


def _is_in_workflow(context: CallContext) -> bool:
    return any(each.key.startswith("workflow:") for each in context.via)


def _fail_if_in_doubt(context: CallContext, record: ToolCall) -> bool:
    """Whether its outcome, or that of a call within it, is unknown. If so, it is no success."""
    if record.status == ToolCall.Status.UNKNOWN:
        return True
    within = ToolCall.objects.filter(begins_with("key", f"{record.key}/"), job=record.job)
    if not within.filter(status=ToolCall.Status.UNKNOWN).exists():
        return False
    if not record.is_error:
        reason = Result.error("The outcome of a call that it made is unknown.")
        finish_call(context, record, reason, ToolCall.Status.FAILED)
    return True


def _is_same_call(context: CallContext, script: ScriptState, record: ToolCall) -> bool:
    tool = find_tool(context, script.tool)
    given = {name: value for name, value in script.arguments.items() if name != "PCID"}
    decoded = decode_arguments(given, tool.input_schema) if tool else given
    return record.name == script.tool and record.arguments in (given, decoded)


def _read_answer(script: ScriptState, record: ToolCall) -> Answer:
    if record.is_error:
        return {"error": f"{record.name}: {record.summary}"}
    value = {LOST: record.name} if record.result.is_lost else result_value(record)
    # A notice such as "the first 10 of 500" is not in the value, so the script's caller reads it.
    remarks = Truncator(storable(record.result.remarks).strip()).chars(REMARK_CHARACTERS)
    if remarks and (line := f"{record.name}: {remarks}") not in script.remarks:
        script.remarks.append(line)
    if is_nested_deeper(value, MAX_ANSWER_DEPTH):
        value = record.result.as_text()
    return {"value": _encodable(value)}


def _encodable(value: Any) -> Any:
    return json.loads(storable(json.dumps(value, ensure_ascii=False)))


def _context_for(context: CallContext, arguments: dict[str, Any]) -> CallContext:
    # Only a summarized call keeps its whole result, which a resumed script needs.
    context = replace(context, summarize=True)
    if context.selection is None and (pick := arguments.get("PCID")):
        return replace(context, supervisor=_SupervisorWithPick(context.supervisor, str(pick)))
    return context


def _script_result(script: ScriptState, outcome: Finished | Failed) -> Result:
    report = {"logs": script.output.splitlines(), "executionTime": round(script.seconds * 1000)}
    if script.remarks:
        report["toolRemarks"] = script.remarks
    if isinstance(outcome, Finished):
        return Result.of({"result": outcome.result, **report})
    return Result.error({"error": outcome.error, "result": None, **report})


class _SupervisorWithPick(Supervisor):
    """The job's supervisor, with a gateway caller's pick for one call."""

    def __init__(self, job: Supervisor, connection_id: str) -> None:
        self.job, self.connection_id = job, connection_id

    def pick(self, server_id: str) -> str:
        return self.connection_id

    def check(self) -> None:
        self.job.check()

    def writing(self) -> AbstractContextManager[object]:
        return self.job.writing()

    def call_changed(self, record: ToolCall) -> None:
        self.job.call_changed(record)

    def paused(self, pause: Pause) -> None:
        self.job.paused(pause)
