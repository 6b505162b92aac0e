"""Trying a draft for a model, and telling it how a run went.

Every call that would reach beyond the test gets a sample or is skipped, reads included: a test
must not fetch what its caller could not, or send anything around the approvals that it would meet.
"""

import asyncio
from functools import partial
from typing import Any

from django.db import transaction

from accounts.models import Level, Member
from agents.models import Agent
from agents.testing.cases import MAX_TEXT_LENGTH, Script
from agents.testing.samples import NO_SAMPLE, SELF_CONTAINED
from agents.testing.trials import start_trial
from agents.versions import snapshot_draft
from core.json_values import as_text
from core.stages import in_stage
from core.web.links import public_url
from runs.lifecycle import cancel_run
from runs.models import Run, Surface
from tools.calls.context import CallContext
from tools.calls.summaries import result_value
from tools.models import ToolCall
from workflows.dependencies import draft_of, load_runnable, version_chooser, walk
from workflows.dry_runs import SKIPPED, was_skipped
from workflows.models import Target, Workflow
from workflows.starting import start_workflow

MAX_TEST_SECONDS = 120
MAX_CALLS_TOLD = 40
MAX_VALUE_TOLD = 1500
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.05, 0.5

Json = dict[str, Any]


def start_workflow_test(context: CallContext, workflow: Workflow, inputs: Json, given: Json) -> Run:
    member = context.member
    samples: Json = dict.fromkeys(_others_inside(member, workflow), SKIPPED.text)
    samples |= workflow.parsed.samples | _results_so_far(context, workflow) | given
    with transaction.atomic():
        version = snapshot_draft(member, workflow)
        return start_workflow(
            member, version, inputs, surface=Surface.TEST, attended=False, samples=samples
        )


def start_agent_test(member: Member, agent: Agent, message: str, given: Json) -> Run:
    results = dict.fromkeys(_others_inside(member, agent), NO_SAMPLE) | given
    script = Script.read({"message": message, "results": results})
    with transaction.atomic():
        return start_trial(member, snapshot_draft(member, agent), script)[-1]


def _others_inside(member: Member, target: Target) -> list[str]:
    """As tools, the nested agents and workflows whose content is not the member's to read."""
    _, *nested = walk(draft_of(target), partial(load_runnable, member), version_chooser(None))
    others = (each.target for each in nested if not each.target.allows(member, Level.MANAGE))
    return [f"{each.kind}_{each.slug}" for each in others]


def _results_so_far(context: CallContext, workflow: Workflow) -> Json:
    """What the workflow's tools last gave in the caller's own conversation."""
    calls = ToolCall.objects.filter(
        job__in=[context.job, *context.supervisor.earlier_jobs()],
        status=ToolCall.Status.SUCCEEDED,
    )
    results = {}
    for name in set(workflow.parsed.tool_names) - SELF_CONTAINED:
        if latest := calls.filter(name=name).order_by("created_at").last():
            results[name] = result_value(latest)
    return {name: each for name, each in results.items() if len(str(each)) <= MAX_TEXT_LENGTH}


async def finish_test(run: Run) -> Json:
    """Wait for the run and describe it. It does not outlive its caller, or its time."""
    pause, unfinished = FIRST_POLL_SECONDS, Run.objects.unfinished().filter(pk=run.pk)
    reason = "The test was stopped."
    try:
        async with asyncio.timeout(MAX_TEST_SECONDS):
            while await in_stage(unfinished.exists):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, LAST_POLL_SECONDS)
    except TimeoutError:
        reason = f"A test may take at most {MAX_TEST_SECONDS} seconds."
    finally:
        await in_stage(cancel_run, run, reason)
    return await in_stage(lambda: describe_run(Run.objects.get(pk=run.pk), with_data=True))


def describe_run(run: Run, *, with_data: bool) -> Json:
    """Its outcome, steps and calls. Without `with_data`, errors are all that it quotes."""
    told: Json = {"status": run.status, "url": public_url("monitor:run", run.pk)}
    told |= {"error": run.error} if run.error else {}
    if with_data:
        told |= {"input": _cut(run.input), "output": _cut(run.output)}
    if run.program == "workflow":
        steps = run.step_records.filter(within="", loop="").order_by("pk")
        told["steps"] = [
            {"step": key, "state": state} | ({"error": _cut(error)} if error else {})
            for key, state, error in steps.values_list("key", "state", "error")
        ]
    calls, half = run.calls().order_by("created_at"), MAX_CALLS_TOLD // 2
    count = calls.count()
    # Its end is where it failed.
    shown = [*calls[:half], *calls[max(half, count - half) :]]
    told["calls"] = [_describe_call(run, each, with_data=with_data) for each in shown]
    return told | ({"calls_left_out": count - len(shown)} if count > len(shown) else {})


def _describe_call(run: Run, call: ToolCall, *, with_data: bool) -> Json:
    told: Json = {"step": call.key} if run.program == "workflow" else {}
    told |= {"tool": call.name} | ({"arguments": _cut(call.arguments)} if with_data else {})
    if call.is_error:
        return told | {"status": call.status, "error": _cut(call.summary)}
    if was_skipped(call) or (call.started_at is None and call.summary == NO_SAMPLE):
        return told | {"status": "skipped", "hint": f'Give samples["{call.name}"] as its result.'}
    if not call.is_finished:
        return told | {"status": call.status}
    told["status"] = "sample" if call.started_at is None else call.status
    return told | ({"result": _cut(result_value(call))} if with_data else {})


def _cut(value: Any) -> Any:
    text = as_text(value)
    if len(text) <= MAX_VALUE_TOLD:
        return value
    return f"{text[:MAX_VALUE_TOLD]}… [the first {MAX_VALUE_TOLD:,} of {len(text):,} characters]"
