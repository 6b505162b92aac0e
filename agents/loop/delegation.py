"""The provider of agents as tools. A delegated agent works inside its caller's run."""

from collections.abc import Collection, Iterable
from functools import partial
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Member
from agents.llm.messages import UserMessage
from agents.loop.program import run_agent_loop
from agents.models import Agent, AgentVersion
from core.db.prepared import prepared
from runs.supervisor import RunSupervisor
from tools.calls.context import Call, CallContext, ToolError
from tools.calls.results import Result
from tools.catalog import Provider, Tool, Toolset

# Agents and workflows inside one another, the outermost included.
MAX_DEPTH = 4

INPUT_SCHEMA = {
    "type": "object",
    "properties": {
        "message": {
            "type": "string",
            "minLength": 1,
            "description": "The whole task: this agent sees nothing else of the conversation.",
        }
    },
    "required": ["message"],
}


class AgentTools(Provider):
    kind = "agent"
    standalone = False

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        if ids is not None and not ids:
            return []
        agents = _runnable(member).exclude(published=None)
        return [
            Toolset(agent.key, agent.slug, agent.name, agent.description, (_tool(agent),))
            for agent in (agents if ids is None else agents.filter(pk__in=ids))
        ]

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        if prefix != self.kind:
            return None
        agent = _runnable(member).exclude(published=None).filter(slug=own_name).first()
        return _tool(agent) if agent else None

    def may_run(self, member: Member, toolset_id: str) -> bool:
        return bool(_runnable_by_id(member, UUID(toolset_id)))

    def authored_content(self, version_ids: Collection[str]) -> Iterable[str]:
        versions = AgentVersion.objects.filter(pk__in=version_ids)
        return versions.values_list("instructions", flat=True)


def check_nesting(context: CallContext, key: str, name: str) -> None:
    if any(via.key == key for via in context.via):
        raise ToolError(f'"{name}" is already working on this request, so it cannot be called.')
    if len(context.via) >= MAX_DEPTH:
        raise ToolError(f"Agents and workflows may be nested at most {MAX_DEPTH} deep.")


def version_to_run(call: Call, key: str, published_id: object) -> str:
    """The published version, or the one that the run was limited to. A call keeps its version."""
    if call.record.checkpoint is None:
        accepted = RunSupervisor.of(call.context).run.versions
        if accepted is not None and key not in accepted:
            raise ToolError("The person whose accounts this run uses has not accepted this yet.")
        call.save_checkpoint({"version": str(published_id) if accepted is None else accepted[key]})
    return call.record.checkpoint["version"]


def _runnable(member: Member) -> QuerySet[Agent]:
    return Agent.objects.restrict(member).filter(enabled=True)


@prepared
def _runnable_by_id(member: Member, pk: UUID) -> QuerySet[Agent]:
    return _runnable(member).filter(pk=pk).only("pk")


def _tool(agent: Agent) -> Tool:
    return Tool(
        toolset_key=agent.key,
        prefix=AgentTools.kind,
        own_name=agent.slug,
        title=agent.name,
        description=f'Hand a task to the agent "{agent.name}". {agent.description}'.strip(),
        input_schema=INPUT_SCHEMA,
        annotations={},
        execute=partial(_delegate, agent),
        resumable=True,
    )


def _delegate(agent: Agent, call: Call) -> Result:
    check_nesting(call.context, agent.key, agent.name)
    version = agent.versions.get(pk=version_to_run(call, agent.key, agent.published_id))
    opening = [UserMessage(call.record.arguments["message"])]
    return Result.of(run_agent_loop(call.context, version, opening, thread=call.record.key))
