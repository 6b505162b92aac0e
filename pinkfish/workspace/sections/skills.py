from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import BeforeValidator

from accounts.audit import OPERATOR
from agents.models import Agent
from connections.models import Server
from pinkfish.workspace.entries import AnyCase, OwnedEntry, WorkspaceContext, export_shared
from pinkfish.workspace.sections.servers import check_tool_name
from tools.discovery.sources import SkillContext
from tools.embedded.provider import embedded_tools, services
from tools.skills.actions import save_version
from tools.skills.models import Skill

OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class SkillEntry(OwnedEntry):
    instructions: str = ""
    tools: Annotated[list[str], OneOrMany] = []
    agents: Annotated[list[str], OneOrMany] = []
    context: Annotated[list[Annotated[SkillContext, AnyCase]], OneOrMany] = []

    def declare(self, context: WorkspaceContext) -> None:
        self.store(context, Skill, instructions=self.instructions, contexts=self.context)

    def link(self, context: WorkspaceContext) -> None:
        # A stored tie may have outlived its tool, and an exported file must still apply.
        stored = context.find(Skill, self.slug)
        for index, tie in enumerate(self.tools):
            if tie not in stored.tools:
                _check_tool_exists(context, tie, index)
        agents = [
            context.find(Agent, slug, "agents", at).key for at, slug in enumerate(self.agents)
        ]
        save_version(OPERATOR, context.upsert(Skill, self.slug, tools=self.tools, agents=agents))

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        agents = {agent.key: agent.slug for agent in context.rows(Agent)}
        for skill in context.rows(Skill).order_by("slug"):
            yield cls(
                **export_shared(skill),
                description=skill.description,
                instructions=skill.instructions,
                tools=skill.tools,
                agents=[agents[key] for key in skill.agents if key in agents],
                context=skill.contexts,
            )


def _check_tool_exists(context: WorkspaceContext, tie: str, index: int) -> None:
    if tie not in services() and tie not in embedded_tools():
        slug, _, own_name = tie.partition("_")
        server = context.find(Server, slug, "tools", index)
        if own_name:
            check_tool_name(context, server, own_name, "tools", index)
