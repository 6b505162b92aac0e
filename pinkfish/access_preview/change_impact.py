"""Who can use each agent and workflow, so that a change can warn of what it would break."""

from collections.abc import Iterator
from uuid import UUID

from accounts.access import Holders
from accounts.change_impact import Working, register_survey
from accounts.models import Organization
from agents.models import Agent
from connections.resolver import PickOne, Use
from tools.resources.models import Resource
from tools.skills.models import Skill
from workflows.dependencies import DRAFT, Outlook, Part


@register_survey
def working_agents_and_workflows(organization: Organization) -> Iterator[Working]:
    outlook = Outlook(organization)
    for target in outlook.targets.values():
        draft = Part(target, target.selection, (DRAFT,), outlook.editors[target.pk])
        for root in filter(None, [draft, outlook.published(target)] if target.enabled else []):
            for part in outlook.parts(root):
                place = f"{root.chain[0]} {part.target.key}"
                yield Working(target, part.people, place)
                for need in outlook.needs(part):
                    served = {
                        each
                        for each in part.people
                        if isinstance(need.answers.get(each), Use | PickOne)
                    }
                    yield Working(target, served, f"{place} {need.server.pk}")


@register_survey
def agents_with_resources_and_skills(organization: Organization) -> Iterator[Working]:
    holders = Holders(organization)
    readers = holders.of(Resource.objects.filter(organization=organization))
    agents = Agent.objects.filter(organization=organization, enabled=True).exclude(published=None)
    runners = holders.of(agents)
    for agent in agents.select_related("published"):
        for each in agent.published.selection.ids("resource") if agent.published else ():
            yield Working(agent, runners[agent.pk] & readers[UUID(each)], each)
    skills = Skill.objects.filter(organization=organization)
    users, by_key = holders.of(skills), {agent.key: agent for agent in agents}
    for skill_id, ties in skills.values_list("pk", "agents"):
        for agent in filter(None, map(by_key.get, ties)):
            yield Working(agent, runners[agent.pk] & users[skill_id], str(skill_id))
