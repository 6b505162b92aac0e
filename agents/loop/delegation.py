"""Agents as tools, and what workflows share of that. Both work inside their caller's run."""

from abc import abstractmethod
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Member
from agents.llm.messages import UserMessage
from agents.loop.history import message_with_files
from agents.loop.pictures import require_readable
from agents.loop.program import run_agent_loop
from agents.loop.turns import language_model_of
from agents.models import Agent, AgentVersion
from agents.models.versioned import Versioned
from core.db.prepared import prepared
from core.schemas.output import output_schema_fault
from core.stages import in_stage, in_thread
from runs.supervisor import RunSupervisor
from tools.artifacts import NAMES_ARTIFACT, describe_artifact
from tools.calls.context import Call, ToolError
from tools.calls.results import Result
from tools.catalog import Provider, Tool, Toolset
from tools.embedded.call_files import find_artifact

# Agents and workflows inside one another, the outermost included.
MAX_DEPTH = 4
MAX_FILES = 50

INPUT_SCHEMA = {
    "type": "object",
    "properties": {
        "message": {
            "type": "string",
            "minLength": 1,
            "description": "The whole task: this agent sees nothing else of the conversation.",
        },
        "files": {
            "type": "array",
            "items": {"type": "string", **NAMES_ARTIFACT},
            "maxItems": MAX_FILES,
            "description": "The ids of artifacts to attach.",
        },
    },
    "required": ["message"],
}


class VersionedTools(Provider):
    """Offers each published agent or workflow as a toolset of one tool."""

    def __init__(self, model: type[Versioned]) -> None:
        self.model, self.kind = model, model.kind
        self._by_id = prepared(lambda member, pk: self._runnable(member).filter(pk=pk).only("pk"))
        self._all = prepared(lambda member: self.published(member))

    @abstractmethod
    def make_tool(self, subject: Any) -> Tool: ...

    def published(self, member: Member) -> QuerySet[Any]:
        return self._runnable(member).exclude(published=None)

    def _runnable(self, member: Member) -> QuerySet[Any]:
        return self.model.objects.restrict(member).filter(enabled=True)

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        if ids is not None and not ids:
            return []
        found = self._all(member) if ids is None else self.published(member).filter(pk__in=ids)
        return [
            Toolset(each.key, each.slug, each.name, each.description, (self.make_tool(each),))
            for each in found
        ]

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        found = prefix == self.kind and self.published(member).filter(slug=own_name).first()
        return self.make_tool(found) if found else None

    def may_run(self, member: Member, toolset_id: str) -> bool:
        return bool(self._by_id(member, UUID(toolset_id)))


@prepared
def _agent_to_talk_to(member: Member, pk: UUID) -> QuerySet[Agent]:
    return Agent.with_coworker.to_talk_to(member).filter(pk=pk, enabled=True).only("pk")


class AgentTools(VersionedTools):
    def may_run(self, member: Member, toolset_id: str) -> bool:
        return bool(_agent_to_talk_to(member, UUID(toolset_id)))

    def published(self, member: Member) -> QuerySet[Agent]:
        unread = ("published__instructions", "published__tools")
        return super().published(member).select_related("published").defer(*unread)

    def make_tool(self, subject: Agent) -> Tool:
        return Tool(
            toolset_key=subject.key,
            prefix=self.kind,
            own_name=subject.slug,
            title=subject.name,
            description=f'Hand a task to the agent "{subject.name}". {subject.description}'.strip(),
            input_schema=INPUT_SCHEMA,
            output_schema=(subject.published and subject.published.output_schema) or None,
            annotations={},
            execute=partial(_delegate, subject),
            resumable=True,
        )

    def authored_content(self, version_ids: Collection[str]) -> Iterable[str]:
        versions = AgentVersion.objects.filter(pk__in=version_ids)
        return versions.values_list("instructions", flat=True)


def enter_nested(call: Call, subject: Versioned, offered_id: object) -> Any:
    """The version that `call` runs: the one offered, or the one that its run is limited to.

    A resumed call keeps its version. Raises `ToolError` for a loop, for nesting that is too deep,
    and for a version that was not accepted.
    """
    key, callers = subject.key, call.context.via
    if call.context.selection is None:
        raise ToolError(f'A gateway script cannot start "{subject}". Call it as a tool of its own.')
    if any(via.key == key for via in callers):
        raise ToolError(f'"{subject}" is already working on this request, so it cannot be called.')
    if len(callers) >= MAX_DEPTH:
        raise ToolError(f"Agents and workflows may be nested at most {MAX_DEPTH} deep.")
    if call.record.checkpoint is None:
        accepted = RunSupervisor.of(call.context).run.versions
        if accepted is not None and key not in accepted:
            raise ToolError("The person whose accounts this run uses has not accepted this yet.")
        call.save_checkpoint({"version": str(offered_id) if accepted is None else accepted[key]})
    return subject.versions.get(pk=call.record.checkpoint["version"])


async def _delegate(agent: Agent, call: Call) -> Result:
    version = await in_stage(enter_nested, call, agent, agent.published_id)
    # A workflow's step passes its own. It is not in `INPUT_SCHEMA`, as models have no use for it.
    schema = call.record.arguments.get("output_schema") or {}
    opening = [await in_thread(_opening_message, call, version, schema)]
    return Result.of(
        await run_agent_loop(call.context, version, lambda: opening, call.record.key, schema)
    )


def _opening_message(call: Call, version: AgentVersion, schema: Any) -> UserMessage:
    if fault := output_schema_fault(schema):
        raise ToolError(fault)
    files = [find_artifact(call, each) for each in call.arguments.get("files", ())]
    if files and (schema or version.output_schema):
        chosen = RunSupervisor.of(call.context).run.chosen_model
        model = language_model_of(version, call.context.member, chosen)
        require_readable(call.context, model, files)
    return message_with_files(call.arguments["message"], list(map(describe_artifact, files)))
