"""Who can use each agent and workflow, so that a change can warn of what it would break."""

from collections.abc import Iterator, Set
from uuid import UUID

from accounts.access import Holders
from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Organization
from agents.models import Agent
from connections.resolver import PickOne, Use
from tools.resources.models import Resource
from tools.skills.models import Skill
from workflows.dependencies import AccessMap, Dependency, draft_of


@register_access_source
def working_agents_and_workflows(organization: Organization) -> Iterator[WorkingAccess]:
    access = AccessMap(organization)
    for target in (each for each in access.targets.values() if each.enabled):
        yield from _working_parts(access, draft_of(target), access.editors[target.pk])
        if target.published:
            published = Dependency(target, target.published)
            yield from _working_parts(access, published, access.runners[target.pk])


def _working_parts(
    access: AccessMap, root: Dependency, starters: Set[UUID]
) -> Iterator[WorkingAccess]:
    dependencies = access.walk_published(root)
    reaching = access.members_reaching(dependencies)
    for each in dependencies:
        people = reaching[each.target.key] & starters
        place = f"{root.version.pk} {each.target.key}"
        yield WorkingAccess(root.target, people, place)
        for use in access.servers(each):
            served = {pk for pk in people if isinstance(use.answers.get(pk), Use | PickOne)}
            yield WorkingAccess(root.target, served, f"{place} {use.server.pk}")


@register_access_source
def agents_with_resources_and_skills(organization: Organization) -> Iterator[WorkingAccess]:
    holders = Holders(organization)
    readers = holders.of(Resource.objects.filter(organization=organization))
    agents = Agent.objects.filter(organization=organization, enabled=True).exclude(published=None)
    runners = holders.of(agents)
    for agent in agents.select_related("published"):
        for each in agent.published.selection.ids("resource") if agent.published else ():
            yield WorkingAccess(agent, runners[agent.pk] & readers[UUID(each)], each)
    skills = Skill.objects.filter(organization=organization)
    users, by_key = holders.of(skills), {agent.key: agent for agent in agents}
    for skill_id, ties in skills.values_list("pk", "agents"):
        for agent in filter(None, map(by_key.get, ties)):
            yield WorkingAccess(agent, runners[agent.pk] & users[skill_id], str(skill_id))
