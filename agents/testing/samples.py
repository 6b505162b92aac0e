"""What tools answer when an agent runs on samples, so that it changes and reaches nothing."""

from dataclasses import replace
from functools import partial

from agents.models import Trial
from agents.testing.cases import Script
from runs.models import Run
from runs.supervisor import RunFailed
from tools.calls.context import CallContext
from tools.calls.results import Result
from tools.catalog import Tool
from tools.discovery.provider import DETAILS, DISCOVER
from tools.models import ToolCall
from tools.skills.matching import LOAD_SKILL

NO_SAMPLE = "This is a test, so the call was not made, and there is no sample result for it."

# They reach only the agent's own set-up, the conversation's files, and other tools.
SELF_CONTAINED = {
    DISCOVER,
    DETAILS,
    LOAD_SKILL,
    "code-execution_execute",
    "artifacts_write_artifact",
    "artifacts_read_artifact",
    "artifacts_list_artifacts",
    "data-analysis_query",
    "data-analysis_chart",
}


def runs_for_real(tool: Tool) -> bool:
    """Whether a call without a sample is made. The calls that it makes in turn get samples."""
    is_nested = tool.toolset_key.startswith(("agent:", "workflow:"))
    return is_nested or (tool.server is None and tool.name in SELF_CONTAINED)


def on_samples(run: Run, context: CallContext) -> CallContext:
    """The context for a run of a trial. For a stage."""
    trial = Trial.objects.filter(conversation=run.conversation_id).first()
    if trial is None:
        raise RunFailed("The test was deleted.")
    stand_in = partial(_answer, Script.model_validate(trial.script))
    return replace(context, stand_in=stand_in, on_samples=True)


def _answer(script: Script, context: CallContext, tool: Tool, record: ToolCall) -> Result | None:
    calls = [record.arguments]
    if any(each.tool == tool.name for each in script.results_by_call):
        jobs = [context.job, *context.supervisor.earlier_jobs()]
        answered = (ToolCall.Status.SUCCEEDED, ToolCall.Status.FAILED)
        earlier = ToolCall.objects.filter(job__in=jobs, name=tool.name, status__in=answered)
        calls[:0] = earlier.order_by("created_at").values_list("arguments", flat=True)
    sample = script.choose_sample(tool.name, calls)
    if sample is None and runs_for_real(tool):
        return None
    record.title = f"{record.title[:300]} ({'sample' if sample else 'no sample'})"
    if sample is None:
        return Result.of(NO_SAMPLE)
    return Result.error(sample.result) if sample.error else Result.of(sample.result)
