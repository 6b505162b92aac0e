"""Running a workflow's steps.

Each is a tool call with a fixed key, so a run can start again from the top and repeat nothing.
"""

from dataclasses import replace
from typing import Any

from django.db.models import Max

from core.stages import in_stage
from runs.models import ITEM_MARK, Event, Run
from runs.supervisor import RunFailed, RunSupervisor
from tools.calls.arguments import shape_error
from tools.calls.call_path import call_tool
from tools.calls.context import CallContext, ToolError, Via, WaitingForPerson
from tools.calls.summaries import result_value
from tools.models import ToolCall
from workflows.definition import Step
from workflows.expressions import BadReference, as_text
from workflows.models import WorkflowRun, WorkflowVersion
from workflows.references import expand, references_in
from workflows.starting import check_connections
from workflows.validation import LOOP_NAMES

MAX_ITEMS = 1000
MAX_REASON_LENGTH = 2000

Data = dict[str, Any]


class StepFailed(ToolError):
    pass


async def run_steps(
    outer: CallContext, version: WorkflowVersion, inputs: Data, within: str = ""
) -> Any:
    """Return the output, or raise `StepFailed`. `within` is the key of the call to it, if any."""
    via = (*outer.via, Via(f"workflow:{version.workflow_id}", str(version.pk)))
    definition = version.parsed
    data: Data = {"inputs": inputs, "steps": {}}
    for step in definition.steps:
        context = replace(outer, via=via, selection=version.selection_of(step.tool_names))
        key = f"{within}/{step.id}" if within else step.id
        try:
            data["steps"][step.id] = await _run_step(context, step, data, key)
        except BadReference as error:
            raise StepFailed(f'Step "{step.id}" failed. {error}') from None
    try:
        output = expand(definition.output, data)
    except BadReference as error:
        raise StepFailed(f"The output could not be made. {error}") from None
    if fault := shape_error({"output": output}):
        raise StepFailed(fault.replace("The arguments", "The output's values"))
    return output


async def _run_step(context: CallContext, step: Step, data: Data, key: str) -> Any:
    """Return the step's value, which is None if it was skipped."""
    if not (_condition_reads_item(step) or _meets_condition(step, data)):
        await in_stage(_record_skip, context, key, "its condition was not met")
        return None
    if not step.for_each:
        record = await _call_tool_of(context, step, data, key, f'Step "{step.id}"')
        return await in_stage(step_value, step, record)
    if not (values := await _run_for_each(context, step, data, key + ITEM_MARK)):
        await in_stage(_record_skip, context, key, "there was no item to run it for")
    return values


def _record_skip(context: CallContext, key: str, reason: str) -> None:
    supervisor, data = RunSupervisor.of(context), {"key": key, "reason": reason}
    if not supervisor.run.events.filter(kind=Event.Kind.SKIP, data=data).exists():
        supervisor.emit(Event.Kind.SKIP, **data)


async def _run_for_each(context: CallContext, step: Step, data: Data, prefix: str) -> list[Any]:
    items = expand(step.for_each, data)
    if not isinstance(items, list):
        raise BadReference(f"{step.for_each.strip()} is not a list.")
    if len(items) > MAX_ITEMS:
        raise BadReference(f"It has {len(items):,} items, and may have at most {MAX_ITEMS:,}.")
    keys = [f"{prefix}{index:04}" for index in range(len(items))]
    records = ToolCall.objects.filter(job=context.job)
    # Items go one at a time and a failure ends the loop, so all before the last begun are done.
    begun = (await in_stage(records.filter(key__startswith=prefix).aggregate, last=Max("key")))[
        "last"
    ]
    resume_at = int(begun.removeprefix(prefix).partition("/")[0]) if begun else 0
    for index in range(resume_at, len(items)):
        with_item = data | {"item": items[index], "index": index}
        context.supervisor.check()
        if _meets_condition(step, with_item):
            await _call_tool_of(
                context, step, with_item, keys[index], f'Step "{step.id}", item {index + 1},'
            )
    done = records.filter(key__in=keys).only("wire_result", "summary").order_by("key")
    return await in_stage(lambda: [step_value(step, record) for record in done])


def _condition_reads_item(step: Step) -> bool:
    paths = (path for each in references_in(step.condition) for path in each.expression.reads)
    return bool(step.for_each) and any(not path or path[0] in LOOP_NAMES for path in paths)


def _meets_condition(step: Step, data: Data) -> bool:
    return not step.condition or bool(expand(step.condition, data))


async def _call_tool_of(
    context: CallContext, step: Step, data: Data, key: str, label: str
) -> ToolCall:
    context.supervisor.check()
    record = await call_tool(
        context, step.calls, _build_arguments(step, data), key, ask=step.approval
    )
    if not record.is_finished:
        raise WaitingForPerson
    if record.is_error:
        verb = "was rejected" if record.status == ToolCall.Status.REJECTED else "failed"
        raise StepFailed(f"{label} {verb}. {_failure_reason(step, record)[:MAX_REASON_LENGTH]}")
    return record


def _build_arguments(step: Step, data: Data) -> Data:
    if step.kind == "agent":
        message = expand(step.message, data)
        return {"message": "" if message is None else as_text(message)}
    if step.kind == "code":
        return {"code": step.code, "values": expand(step.values, data)}
    # An argument whose reference has no value is left out, as an optional one would be.
    arguments = expand(step.arguments, data).items()
    return {name: v for name, v in arguments if v is not None or step.arguments[name] is None}


def step_value(step: Step, record: ToolCall) -> Any:
    """What later steps read as `steps.<id>`, from the step's finished call."""
    if step.kind == "agent":
        return record.result.text
    if step.kind == "code":
        return record.result.value["result"]
    return result_value(record)


def _failure_reason(step: Step, record: ToolCall) -> str:
    report = record.result.value
    if step.kind == "code" and isinstance(report, dict):
        return report["error"]
    return record.summary


def _runnable_version(run: Run) -> WorkflowVersion:
    link = WorkflowRun.objects.select_related("version__workflow").filter(run=run).first()
    if link is None:
        raise RunFailed("The workflow was deleted.")
    if not (link.version.workflow.enabled and link.version.workflow.allows(run.run_as)):
        raise RunFailed("This workflow is no longer available to you.")
    if not run.calls().exists():
        checked = check_connections(run.run_as, link.version, run.picks, run.versions)
        if not checked.is_ready:
            raise RunFailed(checked.message)
    return link.version


async def run_workflow(run: Run, context: CallContext) -> Any:
    version = await in_stage(_runnable_version, run)
    try:
        return await run_steps(context, version, run.input)
    except StepFailed as failure:
        raise RunFailed(str(failure)) from None
