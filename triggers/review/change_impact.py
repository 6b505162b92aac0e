"""Which triggers work, so that a change can warn of those that it would break."""

from collections.abc import Iterator

from accounts.change_impact import Working, register_survey
from accounts.models import Organization
from agents.models import AgentVersion
from connections.resolver import Use
from triggers.kinds import lends_accounts
from triggers.models import Trigger
from workflows.dependencies import Outlook, Part
from workflows.models import WorkflowVersion


@register_survey
def working_triggers(organization: Organization) -> Iterator[Working]:
    triggers = list(
        Trigger.objects.filter(organization=organization, state=Trigger.State.ON, enabled=True)
    )
    if not triggers:
        return
    outlook = Outlook(organization)
    ids = {each for trigger in triggers for each in trigger.versions.values()}
    versions = {
        str(version.pk): version
        for model in (AgentVersion, WorkflowVersion)
        for version in model.objects.filter(pk__in=ids)
    }
    for trigger in triggers:
        accepted = {key: versions[pk] for key, pk in trigger.versions.items() if pk in versions}
        key = f"agent:{trigger.agent_id}" if trigger.agent_id else f"workflow:{trigger.workflow_id}"
        if key not in accepted:
            continue
        target, version = outlook.targets[key], accepted[key]
        creator = outlook.runners[target.pk] & {trigger.owner_id}
        root = Part(target, version.selection, (str(version.pk),), creator)
        for part in outlook.parts(root, accepted):
            yield Working(trigger, part.people, part.target.key)
            for need in outlook.needs(part, trigger.picks) if lends_accounts(trigger) else ():
                served = {each for each in part.people if isinstance(need.answers.get(each), Use)}
                yield Working(trigger, served, f"{part.target.key} {need.server.pk}")
