"""What a version of an agent has to work with, and whether a case can be checked against that."""

from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from accounts.models import Member
from agents.loop.turns import language_model_of
from agents.models import Agent, AgentVersion
from agents.testing.cases import Case, Script
from core.json_values import digest
from runs.models import Surface
from tools.calls.context import CallContext, Via
from tools.catalog import Tool, available_tools, find_usable_tool
from tools.resources.access import describe_resources
from tools.skills.matching import available_skills
from workflows.dependencies import Dependency, draft_of, load_runnable, version_chooser, walk


class Setup:
    """The draft or the live version as `member` would run it, with all that it delegates to."""

    def __init__(self, member: Member, agent: Agent, *, is_live: bool = False) -> None:
        live = agent.published if is_live else None
        root = Dependency(agent, live) if live else draft_of(agent)
        self.tools: dict[str, Tool] = {}
        self._find = cache(partial(find_usable_tool, member))
        reached = walk(root, partial(load_runnable, member), version_chooser(None))
        self._digest = digest(*(self._read(member, each) for each in reached))

    def _read(self, member: Member, dependency: Dependency) -> list[Any]:
        """Note its tools, and return all of it that a model is shown."""
        key, version = dependency.target.key, dependency.version
        via = (Via(key, str(version.pk)),)
        context = CallContext(member, Surface.TEST, "", "", version.selection, via)
        tools = {tool.name: tool for tool in available_tools(context)}
        self.tools |= tools
        offers = {name: (tool.description, tool.input_schema) for name, tool in tools.items()}
        parts: list[Any] = [key, version.definition(), offers]
        if isinstance(version, AgentVersion):
            model = language_model_of(version, member)
            parts += [model and model.fingerprint, describe_resources(context)]
            parts += [(e.slug, e.summary, e.instructions) for e in available_skills(context)]
        return parts

    def fingerprint(self, script: Script) -> str:
        """The same for a draft and for the version that it becomes."""
        return digest(self._digest, script.to_json())

    def find_fault(self, case: Case, live: "Setup | None" = None) -> str:
        """Why running the case on this draft would prove nothing. Empty if it can be checked."""
        for name in case.named_tools:
            if name not in self.tools and not self._find(name):
                near = get_close_matches(name, list(self.tools), n=1)
                hint = f" Did you mean {near[0]}?" if near else ""
                return f"There is no tool “{name}” that you may use.{hint}"
        prefixes = {tool.prefix for tool in self.tools.values()}
        for name in case.never_calls:
            prefix, _, own_name = name.partition("_")
            for tool in () if prefix in prefixes else self.tools.values():
                if tool.server and tool.own_name == own_name and tool.name not in case.named_tools:
                    return f"The test forbids {name}, but the agent has {tool.name} instead."
        # A tool that is only left unticked, or that the live version has, is one slip away.
        prefixes |= {tool.prefix for tool in live.tools.values()} if live else set()
        can_fail = any(name.partition("_")[0] in prefixes for name in case.never_calls)
        if not (can_fail or case.calls or case.reply_contains):
            return "This test cannot fail: the agent has none of the tools that it forbids."
        return ""


def live_setup(member: Member, agent: Agent) -> Setup | None:
    return Setup(member, agent, is_live=True) if agent.published else None
