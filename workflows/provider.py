"""The provider of workflows as tools. A called workflow works inside its caller's run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db.models import QuerySet

from accounts.models import Member
from agents.loop.delegation import VersionedTools, enter_nested
from core.stages import in_stage
from runs.supervisor import RunSupervisor
from tools.calls.context import Call, CallContext
from tools.calls.results import Result
from tools.catalog import Tool
from workflows.definition import without_samples
from workflows.file_inputs import read_inputs
from workflows.models import Workflow, WorkflowVersion
from workflows.resuming import version_to_go_on
from workflows.steps import run_steps


class WorkflowTools(VersionedTools):
    def published(self, member: Member) -> QuerySet[Workflow]:
        return super().published(member).select_related("published")

    def make_tool(self, subject: Any) -> Tool:
        return _tool(subject, subject.published)

    def authored_content(self, version_ids: Collection[str]) -> Iterable[Any]:
        versions = WorkflowVersion.objects.filter(pk__in=version_ids)
        return map(without_samples, versions.values_list("content", flat=True))


@dataclass(frozen=True, kw_only=True)
class WorkflowTool(Tool):
    workflow: Workflow

    def within(self, context: CallContext) -> Tool:
        """As the version that will run: the accepted one, or that of a call under way."""
        if not isinstance(context.supervisor, RunSupervisor):
            return self
        run = context.supervisor.run
        if run.versions is None:
            under_way = run.calls().filter(name=self.name, checkpoint__isnull=False)
            checkpoints = under_way.values_list("checkpoint", flat=True)
            version_id = next((each["version"] for each in checkpoints if each), None)
        else:
            version_id = run.versions.get(self.workflow.key)
        version = self.workflow.versions.filter(pk=version_id).first() if version_id else None
        return _tool(self.workflow, version) if version else self


def _tool(workflow: Workflow, version: WorkflowVersion) -> Tool:
    return WorkflowTool(
        workflow=workflow,
        toolset_key=workflow.key,
        prefix=workflow.kind,
        own_name=workflow.slug,
        title=workflow.name,
        description=f'Run the workflow "{workflow.name}". {workflow.description}'.strip(),
        input_schema=version.parsed.input_schema,
        annotations={},
        execute=partial(_execute, workflow, version.pk),
        resumable=True,
    )


def _enter(workflow: Workflow, offered_id: object, call: Call) -> WorkflowVersion:
    offered, supervisor = enter_nested(call, workflow, offered_id), RunSupervisor.of(call.context)
    with supervisor.writing():
        return version_to_go_on(supervisor.run, call.record.key, offered)


async def _execute(workflow: Workflow, offered_id: object, call: Call) -> Result:
    is_new = call.record.checkpoint is None
    version = await in_stage(_enter, workflow, offered_id, call)
    member, scope = call.context.member, call.context.scope
    inputs = await in_stage(read_inputs, version.parsed, call.arguments, member, scope)
    output = await run_steps(call.context, version, inputs, within=call.record.key, is_new=is_new)
    # MCP's structured content is an object.
    return Result.of(output if isinstance(output, dict) else {"result": output})
