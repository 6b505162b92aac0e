"""Tools and skills by slug, without ids or pins, for templates and other organizations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

from accounts.models import Level, Member
from agents.models import Agent
from agents.skills import skills_of
from tools.catalog import all_toolsets
from tools.selection import Choice, Selection
from tools.skills.models import Skill


class NamedTools(TypedDict):
    kind: str
    slug: str
    name: str
    only: list[str] | None  # None for all


@dataclass(frozen=True)
class Match:
    selection: Selection
    missing: tuple[str, ...]
    skills: tuple[Skill, ...] = ()  # to be tied to the copy


def tools_by_name(member: Member, selection: Selection) -> list[NamedTools]:
    """The selected toolsets that `member` can see. The others' names must not leak."""
    return [
        NamedTools(
            kind=toolset.kind,
            slug=toolset.slug,
            name=toolset.name,
            only=None if choice.only is None else sorted(choice.only),
        )
        for toolset in all_toolsets(member)
        if (choice := selection.choices.get(toolset.key))
    ]


def skills_by_name(member: Member, agent: Agent) -> list[NamedTools]:
    """The skills that `member` can see and that are tied to `agent` itself."""
    return [
        NamedTools(kind="skill", slug=skill.slug, name=skill.name, only=None)
        for skill in skills_of(member, agent)
        if agent.key in skill.agents
    ]


def template_tools(member: Member, agent: Agent) -> list[NamedTools]:
    return tools_by_name(member, agent.selection) + skills_by_name(member, agent)


def match_tools(member: Member, wanted: Iterable[NamedTools]) -> Match:
    """Find each toolset by its slug among those that `member` may use.

    A tie is a change to its skill, so a skill is found only among those that they manage.
    """
    managed = Skill.objects.restrict(member, Level.MANAGE)
    skills: list[Skill] = []
    by_slug = {(each.kind, each.slug): each for each in all_toolsets(member)}
    choices = {}
    missing = []
    for named in wanted:
        if named["kind"] == "skill" and (skill := managed.filter(slug=named["slug"]).first()):
            skills.append(skill)
            continue
        toolset = by_slug.get((named["kind"], named["slug"]))
        if toolset is None:
            missing.append(f"the {named['kind']} “{named['name']}”")
            continue
        only = named["only"]
        # A tool that is not offered stays chosen: its server may list it once it is connected.
        choices[toolset.key] = Choice(None if only is None else frozenset(only))
        offered = {tool.own_name for tool in toolset.tools}
        missing += [f"{name} of “{toolset.name}”" for name in only or () if name not in offered]
    return Match(Selection(choices), tuple(missing), tuple(skills))
