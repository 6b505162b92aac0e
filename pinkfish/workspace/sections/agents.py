from collections.abc import Iterator
from typing import Any, Self

from accounts.audit import OPERATOR
from agents.models import Agent, LanguageModel
from agents.versions import publish_agent
from pinkfish.workspace.entries import Email, Scene, SharedEntry, shared_fields
from pinkfish.workspace.sections.tool_selection import ChoiceEntry, read_choices, write_choices
from tools.resources.models import Resource
from tools.selection import Choice, Selection
from workflows.models import Workflow


class AgentEntry(SharedEntry):
    description: str = ""
    owner: Email
    model: str | None = None
    instructions: str = ""
    tools: dict[str, ChoiceEntry] = {}
    workflows: list[str] = []
    agents: list[str] = []
    resources: list[str] = []
    published: bool = True
    # Left out, it stays as an admin set it.
    enabled: bool | None = None

    def declare(self, scene: Scene) -> None:
        fields = self.model_dump(include={"description", "enabled"}, exclude_none=True)
        owner = scene.member(self.owner, "owner")
        agent = scene.put(Agent, self.slug, name=self.display_name, owner=owner, **fields)
        self.set_shares(scene, agent)

    def link(self, scene: Scene) -> None:
        agent = scene.find(Agent, self.slug)
        model = scene.find(LanguageModel, self.model, "model") if self.model else None
        definition: dict[str, Any] = {
            "instructions": self.instructions,
            "model_id": model.pk if model else None,
            "tools": self._selection(scene).to_json(),
        }
        # A builder's draft survives as long as the file says what is already published.
        if agent.published and agent.published.definition() == definition:
            return
        agent = scene.put(Agent, self.slug, **definition)
        if self.published:
            publish_agent(OPERATOR, agent)

    def _selection(self, scene: Scene) -> Selection:
        with scene.at("tools"):
            choices = read_choices(scene, self.tools)
        for index, slug in enumerate(self.agents):
            choices[scene.find(Agent, slug, "agents", index).key] = Choice()
        for index, slug in enumerate(self.workflows):
            choices[scene.find(Workflow, slug, "workflows", index).key] = Choice()
        for index, slug in enumerate(self.resources):
            choices[scene.find(Resource, slug, "resources", index).key] = Choice()
        return Selection(choices)

    @classmethod
    def export(cls, scene: Scene) -> Iterator[Self]:
        agents = scene.all(Agent).select_related("published__model", "model").order_by("slug")
        workflows = scene.all(Workflow).order_by("slug")
        resources = scene.all(Resource).order_by("slug")
        for agent in agents:
            definition = agent.published or agent
            yield cls(
                **shared_fields(agent),
                description=agent.description,
                model=definition.model.slug if definition.model else None,
                instructions=definition.instructions,
                tools=write_choices(scene, definition.tools),
                workflows=[each.slug for each in workflows if each.key in definition.tools],
                agents=[each.slug for each in agents if each.key in definition.tools],
                resources=[each.slug for each in resources if each.key in definition.tools],
                published=agent.published is not None,
                enabled=None if agent.enabled else False,
            )
