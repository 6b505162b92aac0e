"""Which skills an agent or a gateway caller is offered."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Level, Member
from accounts.models.shareable import shareable_kinds
from connections.models import Server
from core.db.prepared import prepared
from tools.calls.context import CallContext
from tools.consent.records import WITHHELD, awaiting_consent
from tools.discovery.ranking.documents import Document
from tools.discovery.sources import Entry
from tools.embedded.provider import services
from tools.selection import Selection
from tools.skills.models import Skill, SkillVersion

LOAD_SKILL = "skills_load"
MAX_LISTED_SKILLS = 30

S = TypeVar("S", bound=Skill | SkillVersion)


def available_skills(context: CallContext) -> Sequence[Skill | SkillVersion]:
    """The matching skills that the member may run, in the job's accepted versions if any."""
    accepted = context.supervisor.accepted_versions()
    if accepted is None:
        return matching_skills(context, _usable(context.member))
    ids = [version for key, version in accepted.items() if key.startswith("skill:")]
    return matching_skills(context, usable_versions(context.member).filter(pk__in=ids))


def usable_versions(member: Member) -> QuerySet[SkillVersion]:
    versions = SkillVersion.objects.filter(skill__in=Skill.objects.restrict(member))
    unread = ("instructions", "skill__instructions", "skill__other_fields")
    return versions.select_related("skill").defer(*unread).order_by("skill__name", "skill_id")


def matching_skills(context: CallContext, usable: Iterable[S]) -> list[S]:
    """Those that match the calling agent, most specific first. Elsewhere, all."""
    if context.selection is None or context.is_coworker:
        return list(usable)
    agent = context.via[-1].key if context.via else ""
    return skills_for_agent(context.member, agent, context.selection, usable)


def skills_for_agent(
    member: Member, agent: str, selection: Selection, usable: Iterable[S]
) -> list[S]:
    """Those of `usable` that the agent with this key is told of when `member` runs it."""
    skills = [
        skill for skill in usable if not skill.contexts or Skill.Context.AGENT in skill.contexts
    ]
    others = [skill for skill in skills if agent not in skill.agents]
    chosen = _chosen_ties(selection, {tie for skill in others for tie in skill.tools})
    by_tool = [skill for skill in others if chosen.intersection(skill.tools)]
    general = [skill for skill in others if not skill.tools and not skill.agents]
    may_instruct = cache(partial(_is_trusted_author, member, agent))
    return [
        *(skill for skill in skills if agent in skill.agents),
        *(skill for skill in by_tool + general if may_instruct(skill.owner_id)),
    ]


def describe_skills(context: CallContext) -> str:
    available = available_skills(context)
    unread = _awaiting_consent(context, available)
    named = [each for each in available if f"skill:{each.pk}" in context.named]
    # A colleague's are left to discovery, so that they cannot crowd out the others.
    skills = list(dict.fromkeys([*named, *(each for each in available if each not in unread)]))
    summaries = {each: WITHHELD if each in unread else each.summary for each in skills}
    lines = [f"- {each.slug}: {' '.join(summaries[each].split())}" for each in skills]
    if len(skills) > MAX_LISTED_SKILLS:
        lines[MAX_LISTED_SKILLS:] = ["There are more. Load the name * for all of their names."]
    if named:
        lines.append(f"The person named these, so load them: {', '.join(e.slug for e in named)}.")
    return "\n".join(["Your skills:", *lines])


def _awaiting_consent(
    context: CallContext, skills: Sequence[Skill | SkillVersion]
) -> set[Skill | SkillVersion]:
    if not context.is_coworker:
        return set()
    waiting = awaiting_consent(context, (f"skill:{each.pk}" for each in skills))
    return {each for each in skills if f"skill:{each.pk}" in waiting}


def skill_entries(context: CallContext) -> Iterator[Entry]:
    skills = available_skills(context)
    unread = _awaiting_consent(context, skills)
    for skill in skills:
        yield Entry(
            Document(str(skill.pk), skill.name, skill.description, parameters=skill.slug),
            {"name": skill.slug, "description": WITHHELD if skill in unread else skill.summary},
            details=dict if skill in unread else partial(_details, skill),
            goes_with=() if skill in unread else skill.tools,
            contexts=skill.contexts,
        )


def managed_by(member: Member, kind: str) -> QuerySet[Any]:
    """The agents or workflows that `member` manages, by toolset kind, as their apps lie higher."""
    return shareable_kinds()[kind].objects.restrict(member, Level.MANAGE)


@prepared
def _usable(member: Member) -> QuerySet[Skill]:
    return Skill.objects.restrict(member).defer("instructions", "other_fields", "created_at")


def _is_trusted_author(run_as: Member, agent_key: str, author_id: UUID) -> bool:
    """Whether the author is the run-as member, an admin, or a manager of the agent.

    Anyone may share a skill with everyone, and it would steer calls made with their accounts.
    """
    if author_id == run_as.pk:
        return True
    author = Member.objects.get(pk=author_id)
    if author.is_active and author.is_admin:
        return True
    kind, _, agent_id = agent_key.partition(":")
    return bool(agent_id) and managed_by(author, kind).filter(pk=agent_id).exists()


def _chosen_ties(selection: Selection, ties: set[str]) -> set[str]:
    if not ties:
        return set()
    servers = Server.objects.filter(pk__in=selection.ids("server")).values_list("slug", "pk")
    keys = {slug: f"server:{pk}" for slug, pk in servers}

    def is_chosen(tie: str) -> bool:
        prefix, _, own_name = tie.partition("_")
        if prefix in services() and services()[prefix].locked:
            return True
        key = keys.get(prefix, f"service:{prefix}")
        return selection.includes(key, own_name) if own_name else key in selection.choices

    return set(filter(is_chosen, ties))


def _details(skill: Skill | SkillVersion) -> dict[str, Any]:
    return {
        "instructions": skill.instructions,
        "files": list(skill.files.values_list("path", flat=True)),
    }
