"""The skills that an agent is told of. A skill names its agents, not the other way round."""

from accounts.models import Member
from agents.models.versioned import Versioned
from tools.selection import Selection
from tools.skills.matching import skills_for_agent
from tools.skills.models import Skill


def skills_of(member: Member, agent: Versioned, selection: Selection | None = None) -> list[Skill]:
    """Those that it has when `member` runs it with `selection`, or else with its draft's tools."""
    usable = Skill.objects.restrict(member).defer("instructions", "other_fields")
    chosen = agent.selection if selection is None else selection
    return skills_for_agent(member, agent.key, chosen, usable)


def hidden_skill_count(member: Member, agent: Versioned) -> int:
    """How many are tied to it that `member` may not use."""
    others = Skill.objects.filter(organization=agent.organization_id).exclude(
        pk__in=Skill.objects.restrict(member)
    )
    return sum(agent.key in ties for ties in others.values_list("agents", flat=True))
