"""What the chat panel shows, on its own page and as the editor's Preview."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from uuid import UUID

from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils.text import Truncator, capfirst

from accounts.models import Level, Member
from agents.chat.actions import latest_preview
from agents.chat.feed import RUNS_AT_ONCE
from agents.conversations import MAX_ATTACHMENTS
from agents.coworker import coworker_of, mentionable
from agents.loop.pictures import why_blind
from agents.loop.turns import language_model_of
from agents.models import Agent, AgentVersion, LanguageModel
from agents.models.agent import DELETED_MODEL
from connections.models import Connection, Server
from runs.display.layouts import CHAT_SURFACES, lay_out_chat
from runs.models import Conversation, Surface
from runs.timeline import Timeline, load_timelines
from tools.artifacts import MAX_ARTIFACT_BYTES
from tools.calls.context import CallContext
from tools.catalog import Tool, available_tools
from tools.discovery.mentions import Mentionable
from tools.selection import Selection
from tools.servers.provider import first_selected_tools, offered_tools, toolsets_of

MAX_STARTERS = 4
# Of servers' tools. An agent may have thousands, and every page of its editor shows starters.
STARTER_CANDIDATES = 100
RUNS_TO_REACH_BACK = 200
OPEN_QUESTION = "What can you do for me?"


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

    @classmethod
    def for_coworker(cls, member: Member) -> "Panel":
        return cls(member, coworker_of(member.organization_id), Surface.CHAT)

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
        return self.version.fixed_model if self.version else None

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
            return [(str(chosen), DELETED_MODEL), *(choices or [("", "Built-in router")])]
        return choices if len(choices) > 1 else []

    @cached_property
    def _model(self) -> LanguageModel | None:
        if self.version is None:
            return None
        return language_model_of(self.version, self.member, self._chosen_model)

    @property
    def uses_router(self) -> bool:
        return bool(self.version and not (self._model or self._chosen_model or self.fixed_model))

    @property
    def why_blind(self) -> str:
        return why_blind(self._model)

    @cached_property
    def starters(self) -> list[Starter]:
        """Suggested first messages: the simplest safe tools, then one that needs approval."""
        if self.version is None:
            return []
        if self.version.selection.everything:
            return _coworker_starters(self.member)
        selection = self.version.selection
        tools = first_selected_tools(self.member, selection, STARTER_CANDIDATES)
        tools += _unlocked_tools(self.member, selection.without("server"))
        return _fewest([Starter(_starter_message(t), t.needs_approval) for t in _simplest(tools)])

    def mentionable(self, typed: str) -> list[Mentionable]:
        return mentionable(self.member, self.version, typed) if self.version else []


def _unlocked_tools(member: Member, selection: Selection) -> list[Tool]:
    context = CallContext(member, Surface.CHAT, "", "", selection, attended=True)
    return [tool for tool in available_tools(context) if not tool.locked]


def _simplest(tools: list[Tool]) -> list[Tool]:
    """Those that destroy nothing, with reads that need no argument first."""
    harmless = [tool for tool in tools if not tool.annotations.get("destructiveHint")]
    return sorted(harmless, key=lambda t: (not t.read_only, bool(t.input_schema.get("required"))))


def _fewest(starters: list[Starter]) -> list[Starter]:
    every = dict.fromkeys(starters)
    asking = [each for each in every if each.needs_approval]
    free = [each for each in every if not each.needs_approval]
    return [*free[: MAX_STARTERS - bool(asking)], *asking][:MAX_STARTERS]


def _coworker_starters(member: Member) -> list[Starter]:
    """From a few servers in turn, the connected ones first.

    None is from a colleague's server, whose tools' titles are that colleague's words.
    """
    tools = offered_tools(member)
    has_account = Exists(Connection.objects.restrict(member).filter(server=OuterRef("pk")))
    admins = Member.objects.admins().filter(organization=member.organization_id)
    servers = list(
        Server.objects.restrict(member)
        .filter(Q(owner=member) | Q(owner=None) | Q(owner__in=admins))
        .filter(Exists(tools.filter(server=OuterRef("pk"))))
        .alias(has_account=has_account)
        .order_by("-has_account", "name")[:MAX_STARTERS]
    )
    by_server = []
    for server in servers:
        first = tools.filter(server=server)[: STARTER_CANDIDATES // len(servers)]
        where = f" in {server.name}" if len(servers) > 1 else ""
        found = _simplest([tool for each in toolsets_of(first) for tool in each.tools])
        by_server.append([Starter(_starter_message(t) + where, t.needs_approval) for t in found])
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_server)))
    return _fewest([*in_turn, Starter(OPEN_QUESTION, needs_approval=False)])


def _starter_message(tool: Tool) -> str:
    if tool.toolset_key.startswith("agent:"):
        return f"Ask {tool.title} what it can do"
    words = tool.title
    if words == tool.own_name:
        words = re.sub(r"[_.\-/]+|(?<=[a-z])(?=[A-Z])", " ", words).strip().lower()
    return Truncator(capfirst(words)).chars(60)
