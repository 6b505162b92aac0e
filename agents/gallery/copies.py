"""Templates, clones and duplicates. Each copy starts as its maker's private draft."""

from dataclasses import dataclass

from django.db import transaction

from accounts.access import MemberRequest
from accounts.audit import audit
from accounts.middleware import open_memberships
from accounts.models import Member
from agents.gallery.tool_names import (
    Match,
    match_tools,
    skills_by_name,
    template_tools,
    tools_by_name,
)
from agents.models import Agent, AgentTemplate
from agents.skills import hidden_skill_count, skills_of
from agents.versions import create_draft
from core.errors import Refused
from tools.skills.actions import tie_skill
from tools.skills.models import Skill


@dataclass(frozen=True)
class Copy:
    agent: Agent
    missing: tuple[str, ...] = ()  # what could not be matched, in words
    dropped_pins: int = 0


@transaction.atomic
def publish_template(member: Member, agent: Agent) -> AgentTemplate:
    """Put the draft in the gallery, in place of this member's template of the same name."""
    template = AgentTemplate.objects.filter(author=member, name=agent.name).first()
    template = template or AgentTemplate(
        organization=agent.organization, author=member, name=agent.name
    )
    template.description = agent.description
    template.instructions = agent.instructions
    template.output_schema = agent.output_schema
    template.tools = template_tools(member, agent)
    template.save()
    audit(member, "published", template, agent=agent.slug)
    return template


@transaction.atomic
def remove_template(member: Member, template: AgentTemplate) -> None:
    if not template.removable_by(member):
        raise Refused("Only its author or an admin can remove a template.")
    audit(member, "deleted", template)
    template.delete()


@transaction.atomic
def clone_template(member: Member, template: AgentTemplate) -> Copy:
    match = match_tools(member, template.tools)
    clone = _unsaved_copy(member, template, template.name)
    clone.tools = match.selection.to_json()
    audit(member, "cloned", template)
    return Copy(_save_copy(clone, match), match.missing)


@transaction.atomic
def duplicate_agent(member: Member, agent: Agent, name: str, owner: Member) -> Copy:
    """`owner` is the same person as `member`, in this organization or another."""
    require_same_person(member, owner)
    duplicate = _unsaved_copy(owner, agent, name)
    duplicate.machine_edits = agent.machine_edits_of_copy
    audit(member, "duplicated", agent, into=owner.organization.slug)
    skills = skills_by_name(member, agent)
    lost: tuple[str, ...] = ()
    if hidden_skill_count(member, agent):
        lost = ("skills that are not shared with you",)
    if owner.organization_id == agent.organization_id:
        # Pins stay, so that the account never changes unseen. A pin grants nothing.
        duplicate.model_id, duplicate.tools = agent.model_id, agent.tools
        match = match_tools(owner, skills)
        return Copy(_save_copy(duplicate, match), match.missing + lost)
    choices = agent.selection.choices.values()
    named = tools_by_name(member, agent.selection)
    match = match_tools(owner, named + skills)
    duplicate.tools = match.selection.to_json()
    unseen = ("tools that are not shared with you",) if len(named) < len(choices) else ()
    pins = sum(choice.pin is not None for choice in choices)
    # A skill that came by a tool, or was for every agent, is there only if it has a namesake.
    there = set(Skill.objects.restrict(owner).values_list("slug", flat=True))
    lost += tuple(
        f"the skill “{skill}”"
        for skill in skills_of(member, agent)
        if agent.key not in skill.agents and skill.slug not in there
    )
    return Copy(_save_copy(duplicate, match), match.missing + unseen + lost, pins)


def _save_copy(copy: Agent, match: Match) -> Agent:
    assert copy.owner
    create_draft(copy.owner, copy)
    for skill in match.skills:
        tie_skill(copy.owner, skill, copy.key)
    return copy


def _unsaved_copy(owner: Member, source: Agent | AgentTemplate, name: str) -> Agent:
    return Agent(
        organization=owner.organization,
        owner=owner,
        name=name,
        description=source.description,
        instructions=source.instructions,
        output_schema=source.output_schema,
    )


NOT_A_MEMBER = "You are not a member of that organization."


def chosen_owner(request: MemberRequest) -> Member:
    slug = request.POST.get("organization", request.member.organization.slug)
    for owner in open_memberships(request):
        if owner.organization.slug == slug:
            return owner
    raise Refused(NOT_A_MEMBER)


def require_same_person(member: Member, owner: Member) -> None:
    if not member.all_memberships().filter(pk=owner.pk).exists():
        raise Refused(NOT_A_MEMBER)
