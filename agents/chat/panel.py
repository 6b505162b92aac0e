"""What the chat panel shows, on its own page and as the editor's Preview."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from uuid import UUID

from django.urls import reverse
from django.utils.text import Truncator, capfirst

from accounts.models import Level, Member
from agents.chat.actions import latest_preview
from agents.chat.feed import RUNS_AT_ONCE
from agents.conversations import MAX_ATTACHMENTS
from agents.loop.pictures import why_blind
from agents.loop.turns import language_model_of
from agents.models import Agent, AgentVersion, LanguageModel
from runs.display.layouts import CHAT_SURFACES, lay_out_chat
from runs.models import Conversation, Surface
from runs.timeline import Timeline, load_timelines
from tools.artifacts import MAX_ARTIFACT_BYTES
from tools.calls.context import CallContext
from tools.catalog import Tool, available_tools
from tools.servers.provider import first_selected_tools

MAX_STARTERS = 4
# Of servers' tools. An agent may have thousands, and every page of its editor shows starters.
STARTER_CANDIDATES = 100
RUNS_TO_REACH_BACK = 200


@dataclass(frozen=True)
class History:
    """The latest runs of a conversation, or those before a position."""

    conversation: Conversation
    before: int | None = None
    # A position that must be among them, as that of a search's hit.
    reaching: int | None = None

    @cached_property
    def timelines(self) -> list[Timeline]:
        runs = self.conversation.runs.current().order_by("-position")
        if self.before is not None:
            runs = runs.filter(position__lt=self.before)
        wanted = runs.filter(position__gte=self.reaching).count() if self.reaching else 0
        return load_timelines(reversed(runs[: min(max(wanted, RUNS_AT_ONCE), RUNS_TO_REACH_BACK)]))

    def blocks(self) -> list[str]:
        return [
            lay_out_chat(each, self.conversation.member).render_tree() for each in self.timelines
        ]

    def earlier_position(self) -> int | None:
        """The `before` of the previous page, or None if there is none."""
        if len(self.timelines) < RUNS_AT_ONCE:
            return None
        first = self.timelines[0].run
        return first.position if (first.replaces_from or first.position) > 1 else None

    def is_busy(self) -> bool:
        return not all(each.is_finished for each in self.timelines)

    def live_from(self) -> int:
        """The position from which the page may be out of date."""
        positions = [each.run.position + each.is_finished for each in self.timelines]
        unfinished = [each.run.position for each in self.timelines if not each.is_finished]
        return min(unfinished, default=max(positions, default=1))


@dataclass(frozen=True)
class Starter:
    message: str
    needs_approval: bool


@dataclass(frozen=True)
class Panel:
    member: Member
    agent: Agent | None  # None once it is deleted
    surface: str
    conversation: Conversation | None = None
    shown_position: int | None = None  # of the run to open at, if not the last

    max_files = MAX_ATTACHMENTS
    max_file_bytes = MAX_ARTIFACT_BYTES

    @classmethod
    def preview(cls, member: Member, agent: Agent) -> "Panel":
        return cls(member, agent, Surface.PREVIEW, latest_preview(member, agent))

    @property
    def is_preview(self) -> bool:
        return self.surface == Surface.PREVIEW

    @cached_property
    def history(self) -> History | None:
        return (
            History(self.conversation, reaching=self.shown_position) if self.conversation else None
        )

    @property
    def is_empty(self) -> bool:
        return not (self.history and self.history.timelines)

    @property
    def has_menu(self) -> bool:
        return self.surface in CHAT_SURFACES and not self.is_empty

    @cached_property
    def version(self) -> AgentVersion | None:
        """What the next message would run, if one can be sent."""
        level = Level.MANAGE if self.is_preview else Level.RUN
        agent = self.agent
        if self.surface not in CHAT_SURFACES or not (agent and agent.enabled):
            return None
        if not agent.allows(self.member, level):
            return None
        return (
            AgentVersion(agent=agent, **agent.definition()) if self.is_preview else agent.published
        )

    @property
    def closed_reason(self) -> str:
        if self.surface not in CHAT_SURFACES:
            return "This conversation was started outside Chat, so you can only read it here."
        if self.agent is None or not self.agent.allows(self.member):
            return "This agent is no longer available to you."
        if not self.agent.enabled:
            return self.agent.off_notice
        if self.is_preview:
            return "Only those who manage this agent can try its draft."
        return "This agent has not been published yet."

    @property
    def send_url(self) -> str:
        if self.conversation:
            return reverse("chat:send", args=[self.conversation.pk])
        assert self.agent
        return reverse("chat:preview" if self.is_preview else "chat:new", args=[self.agent.slug])

    @property
    def _chosen_model(self) -> UUID | None:
        if not (self.history and self.history.timelines) or self.fixed_model:
            return None
        return self.history.timelines[-1].run.chosen_model

    @cached_property
    def _models(self) -> dict[UUID, LanguageModel]:
        """The default is the first."""
        models = LanguageModel.objects.filter(organization=self.member.organization_id)
        return {each.pk: each for each in models}

    @property
    def fixed_model(self) -> LanguageModel | None:
        fixed = self.version and self.version.model_id
        return self._models.get(fixed) if fixed else None

    @property
    def model_value(self) -> str:
        return str(self._chosen_model or "")

    @cached_property
    def model_choices(self) -> list[tuple[str, str]]:
        """Values and names, or none if there is no choice. The default's value is empty."""
        if self.is_preview or self.fixed_model:
            return []
        chosen, names = self._chosen_model, {pk: each.name for pk, each in self._models.items()}
        default = next(iter(names), None)
        choices = [("" if pk == default != chosen else str(pk), names[pk]) for pk in names]
        if chosen and chosen not in names:
            return [(str(chosen), "Deleted model"), *(choices or [("", "Built-in router")])]
        return choices if len(choices) > 1 else []

    @cached_property
    def _model(self) -> LanguageModel | None:
        if self.version is None:
            return None
        return language_model_of(self.version, self.member, self._chosen_model)

    @property
    def uses_router(self) -> bool:
        return bool(self.version and self._model is None and not self._chosen_model)

    @property
    def why_blind(self) -> str:
        return why_blind(self._model)

    @cached_property
    def starters(self) -> list[Starter]:
        """Suggested first messages: the simplest safe tools, then one that needs approval."""
        if self.version is None:
            return []
        selection = self.version.selection
        others = available_tools(replace(self._context(), selection=selection.without("server")))
        tools = first_selected_tools(self.member, selection, STARTER_CANDIDATES)
        tools += [tool for tool in others if not tool.locked]
        tools.sort(key=lambda tool: (not tool.read_only, bool(tool.input_schema.get("required"))))
        harmless = (tool for tool in tools if not tool.annotations.get("destructiveHint"))
        every = dict.fromkeys(
            Starter(_starter_message(tool), tool.needs_approval) for tool in harmless
        )
        asking = [each for each in every if each.needs_approval]
        free = [each for each in every if not each.needs_approval]
        return [*free[: MAX_STARTERS - bool(asking)], *asking][:MAX_STARTERS]

    def _context(self) -> CallContext:
        assert self.version
        return CallContext(self.member, self.surface, "", "", self.version.selection, attended=True)


def _starter_message(tool: Tool) -> str:
    if tool.toolset_key.startswith("agent:"):
        return f"Ask {tool.title} what it can do"
    words = tool.title
    if words == tool.own_name:
        words = re.sub(r"[_.\-/]+|(?<=[a-z])(?=[A-Z])", " ", words).strip().lower()
    return Truncator(capfirst(words)).chars(60)
