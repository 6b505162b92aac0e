"""What a trigger runs: its target, all that is nested in it, and the accounts that they use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from django.db.models import Exists, OuterRef, Q

from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Organization
from agents.models import AgentVersion, LanguageModel
from connections.models import Server
from connections.resolver import Reconnect, Resolution, Use
from core.errors import Refused
from tools.calls.context import CallContext, Via
from tools.skills.matching import LOAD_SKILL, matching_skills, usable_versions
from tools.skills.models import SkillVersion
from triggers.kinds import kind_of, lends_accounts
from triggers.models import Trigger
from workflows.dependencies import (
    AccessMap,
    ChooseVersion,
    Dependency,
    load_runnable,
    version_chooser,
    walk,
)
from workflows.models import Target, Version, WorkflowVersion


@dataclass(frozen=True)
class ServerUse:
    """A server as one of a trigger's dependencies uses it."""

    dependency: Dependency
    server: Server

    @property
    def pin(self) -> str | None:
        return self.dependency.pin(self.server)

    def resolve(
        self, trigger: Trigger, picks: Mapping[str, str], *, own_only: bool = False
    ) -> Resolution:
        pick = None if self.pin else picks.get(str(self.server.pk))
        return self.dependency.resolve(trigger.creator, self.server, pick, own_only=own_only)


def published_dependencies(trigger: Trigger) -> list[Dependency]:
    """What it would run if its creator accepted today's published versions."""
    return _dependencies(trigger, version_chooser(None), Q())


def accepted_dependencies(trigger: Trigger) -> list[Dependency]:
    accepted = trigger.versions
    return _dependencies(trigger, version_chooser(accepted), Q(pk__in=accepted.values()))


def own_dependencies(trigger: Trigger) -> list[Dependency]:
    """The accepted versions, or later ones that the creator or the operator published."""
    own = Q(author=trigger.owner_id) | Q(author=None)
    is_accepted = Q(pk__in=trigger.versions.values())

    def newest_own(target: Target, caller: Dependency | None) -> Version | None:
        agreed, accepted = own | is_accepted, trigger.versions.get
        is_new = caller and accepted(caller.target.key) != str(caller.version.pk)
        if caller and is_new and not accepted(target.key):
            # Whoever published `caller` added this, as it was at that time.
            agreed |= Q(created_at__lte=caller.version.created_at)
        return target.versions.filter(agreed).exclude(number=None).order_by("-number").first()

    # An older one of their own could bring back a skill whose removal they have accepted.
    return _dependencies(trigger, newest_own, is_accepted | (own & _is_newest(Q())))


def without_switched_off(dependencies: list[Dependency]) -> list[Dependency]:
    """Leave out what an admin has switched off, and what is reached only through that."""
    if not (dependencies and dependencies[0].target.enabled):
        return []
    by_key = {each.target.key: each for each in dependencies}
    return walk(
        dependencies[0],
        lambda keys: [by_key[key].target for key in keys if key in by_key],
        lambda target, _: by_key[target.key].version,
    )


def require_models(trigger: Trigger, dependencies: list[Dependency]) -> None:
    """Refuse an agent step that has no language model, unless someone attends the runs."""
    models = LanguageModel.objects.filter(organization=trigger.organization_id)
    for each in () if kind_of(trigger).attended else dependencies:
        is_step = each.caller and isinstance(each.caller.version, WorkflowVersion)
        if is_step and isinstance(each.version, AgentVersion) and not models.exists():
            raise Refused(
                f"The agent “{each.target}” has no language model, so a step cannot use it "
                "behind a trigger. An admin can add a model."
            )


def call_context(trigger: Trigger, dependency: Dependency) -> CallContext:
    """For asking the catalog what this dependency would be offered in a run of the trigger."""
    kind, version = kind_of(trigger), dependency.version
    via = (Via(dependency.target.key, str(version.pk)),)
    return CallContext(
        trigger.creator, kind.surface, "run.", "", version.selection, via, attended=kind.attended
    )


def version_ids(dependencies: list[Dependency]) -> dict[str, str]:
    """The version id of each dependency and skill by its key, as in `Trigger.versions`."""
    versions = {each.target.key: each.version for each in dependencies}
    return {key: str(each.pk) for key, each in (versions | skills_in(dependencies)).items()}


def skills_in(dependencies: list[Dependency]) -> dict[str, SkillVersion]:
    return {skill.key: skill for dependency in dependencies for skill in dependency.skills}


def server_uses(trigger: Trigger, dependencies: list[Dependency]) -> Iterator[ServerUse]:
    for dependency in dependencies if lends_accounts(trigger) else ():
        ids = dependency.version.selection.ids("server")
        for server in Server.objects.restrict(trigger.creator).filter(pk__in=ids):
            yield ServerUse(dependency, server)


def choose_connections(
    trigger: Trigger,
    dependencies: list[Dependency],
    kept: Mapping[str, str],
    *,
    own_only: bool = False,
) -> dict[str, str]:
    """By server id, a connection for each unpinned use: that in `kept`, or else the resolver's."""
    picks = {}
    for use in server_uses(trigger, dependencies):
        server_id = str(use.server.pk)
        if use.pin or not use.server.needs_connection:
            continue
        if server_id in kept:
            picks[server_id] = kept[server_id]
            continue
        answer = use.resolve(trigger, {}, own_only=own_only)
        if isinstance(answer, Use | Reconnect) and answer.connection:
            picks[server_id] = str(answer.connection.pk)
    return picks


def _is_newest(among: Q) -> Q:
    newer = Q(skill=OuterRef("skill"), number__gt=OuterRef("number"))
    return Q(~Exists(SkillVersion.objects.filter(among & newer)))


def _dependencies(trigger: Trigger, choose: ChooseVersion, agreed_skills: Q) -> list[Dependency]:
    """The trigger's own target first. Empty if that has no version to run.

    What is switched off is reviewed and accepted too, so that the trigger is whole and safe again
    when an admin switches it back on. `without_switched_off` gives what can run at present.
    """
    if (version := choose(trigger.target, None)) is None:
        return []
    root, load = Dependency(trigger.target, version), partial(load_runnable, trigger.creator)
    skills = usable_versions(trigger.creator).filter(agreed_skills, _is_newest(agreed_skills))
    return [
        replace(each, skills=tuple(matching_skills(call_context(trigger, each), skills)))
        if isinstance(each.version, AgentVersion) or LOAD_SKILL in each.version.bindings
        else each
        for each in walk(root, load, choose, include_switched_off=True)
    ]


@register_access_source
def working_triggers(organization: Organization) -> Iterator[WorkingAccess]:
    """Lets a change warn of the triggers that it would break."""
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
