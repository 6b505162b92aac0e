"""Which triggers work, so that a change can warn of those that it would break."""

from collections.abc import Iterator, Mapping

from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Organization
from agents.models import AgentVersion
from connections.resolver import Use
from triggers.kinds import lends_accounts
from triggers.models import Trigger
from workflows.dependencies import AccessMap, Dependency, walk
from workflows.models import Version, WorkflowVersion


@register_access_source
def working_triggers(organization: Organization) -> Iterator[WorkingAccess]:
    triggers = list(
        Trigger.objects.filter(organization=organization, state=Trigger.State.ON, enabled=True)
    )
    if not triggers:
        return
    access = AccessMap(organization)
    ids = {each for trigger in triggers for each in trigger.versions.values()}
    versions = {
        str(version.pk): version
        for model in (AgentVersion, WorkflowVersion)
        for version in model.objects.filter(pk__in=ids)
    }
    for trigger in triggers:
        accepted = {key: versions[pk] for key, pk in trigger.versions.items() if pk in versions}
        yield from _working_parts(access, trigger, accepted)


def _working_parts(
    access: AccessMap, trigger: Trigger, accepted: Mapping[str, Version]
) -> Iterator[WorkingAccess]:
    key = f"agent:{trigger.agent_id}" if trigger.agent_id else f"workflow:{trigger.workflow_id}"
    if key not in accepted or not access.targets[key].enabled:
        return
    root = Dependency(access.targets[key], accepted[key])
    dependencies = walk(root, access.load, lambda target, _: accepted.get(target.key))
    reaching = access.members_reaching(dependencies)
    for each in dependencies:
        people = reaching[each.target.key] & {trigger.owner_id}
        yield WorkingAccess(trigger, people, each.target.key)
        for use in access.servers(each, trigger.picks) if lends_accounts(trigger) else ():
            served = {pk for pk in people if isinstance(use.answers.get(pk), Use)}
            yield WorkingAccess(trigger, served, f"{each.target.key} {use.server.pk}")
