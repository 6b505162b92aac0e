"""What a trigger runs: its target, all that is nested in it, and the accounts that they use."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from django.db.models import Exists, OuterRef, Q

from agents.models import AgentVersion
from connections.models import Server
from connections.resolver import Reconnect, Resolution, Use, resolve
from tools.calls.context import CallContext, Via
from tools.skills.matching import LOAD_SKILL, those_that_fit, usable_versions
from tools.skills.models import SkillVersion
from triggers.kinds import kind_of, lends_accounts
from triggers.models import Trigger
from workflows.targets import TARGETS, Target, Version


@dataclass(frozen=True)
class Part:
    target: Target
    version: Version
    within: "Part | None" = None
    skills: tuple[SkillVersion, ...] = ()  # those that it may load

    @property
    def chain(self) -> list[str]:
        """Its version's id, after those of the versions that lead to it."""
        return [*(self.within.chain if self.within else []), str(self.version.pk)]

    def context(self, trigger: Trigger) -> CallContext:
        """For asking what a run of it would be offered."""
        kind, version = kind_of(trigger), self.version
        via = (Via(self.target.key, str(version.pk)),)
        return CallContext(
            trigger.creator,
            kind.surface,
            "run.",
            "",
            version.selection,
            via,
            attended=kind.attended,
        )


@dataclass(frozen=True)
class Need:
    """A server as one part uses it."""

    part: Part
    server: Server
    pin: str | None

    def resolve(
        self, trigger: Trigger, picks: Mapping[str, str], *, own_only: bool = False
    ) -> Resolution:
        *outer, own = self.part.chain
        pick = None if self.pin else picks.get(str(self.server.pk))
        return resolve(
            trigger.creator,
            self.server,
            pick=pick,
            pin=self.pin,
            through=own,
            delegated_by=outer,
            own_only=own_only,
        )


def published_parts(trigger: Trigger) -> list[Part]:
    """What everyone else would run today."""
    return _walk(trigger, lambda target, _: target.published, Q())


def accepted_parts(trigger: Trigger) -> list[Part]:
    def accepted(target: Target, _: Part | None) -> Version | None:
        return target.versions.filter(pk=trigger.versions.get(target.key)).first()

    return _walk(trigger, accepted, Q(pk__in=trigger.versions.values()))


def own_parts(trigger: Trigger) -> list[Part]:
    """The accepted versions, or later ones that the creator or the operator published."""
    own = Q(author=trigger.owner_id) | Q(author=None)
    is_accepted = Q(pk__in=trigger.versions.values())

    def newest_own(target: Target, within: Part | None) -> Version | None:
        agreed, accepted = own | is_accepted, trigger.versions.get
        is_new = within and accepted(within.target.key) != str(within.version.pk)
        if within and is_new and not accepted(target.key):
            # Whoever published `within` added this, as it was at that time.
            agreed |= Q(created_at__lte=within.version.created_at)
        return target.versions.filter(agreed).exclude(number=None).order_by("-number").first()

    # An older one of their own could bring back a skill whose removal they have accepted.
    return _walk(trigger, newest_own, is_accepted | (own & _is_newest(Q())))


def versions_of(parts: list[Part]) -> dict[str, str]:
    skills = {key: str(version.pk) for key, version in skills_in(parts).items()}
    return {part.target.key: str(part.version.pk) for part in parts} | skills


def skills_in(parts: list[Part]) -> dict[str, SkillVersion]:
    return {skill.key: skill for part in parts for skill in part.skills}


def needs_of(trigger: Trigger, parts: list[Part]) -> Iterator[Need]:
    for part in parts if lends_accounts(trigger) else ():
        selection = part.version.selection
        for server in Server.objects.restrict(trigger.creator).filter(
            pk__in=selection.ids("server")
        ):
            yield Need(part, server, selection.pin(f"server:{server.pk}"))


def picks_for(
    trigger: Trigger, parts: list[Part], kept: Mapping[str, str], *, own_only: bool = False
) -> dict[str, str]:
    """A connection for each server that some part uses without a pin: the one in `kept`, or the
    one that the resolver names now."""
    picks = {}
    for need in needs_of(trigger, parts):
        server_id = str(need.server.pk)
        if need.pin or not need.server.needs_connection:
            continue
        if server_id in kept:
            picks[server_id] = kept[server_id]
            continue
        answer = need.resolve(trigger, {}, own_only=own_only)
        if isinstance(answer, Use | Reconnect) and answer.connection:
            picks[server_id] = str(answer.connection.pk)
    return picks


def _is_newest(among: Q) -> Q:
    newer = Q(skill=OuterRef("skill"), number__gt=OuterRef("number"))
    return Q(~Exists(SkillVersion.objects.filter(among & newer)))


def _walk(
    trigger: Trigger, choose: Callable[[Target, Part | None], Version | None], agreed_skills: Q
) -> list[Part]:
    """The trigger's own target first. Empty if that has no version to run."""
    skills = usable_versions(trigger.creator).filter(agreed_skills, _is_newest(agreed_skills))
    root = trigger.target
    parts, seen = [], {root.key}
    waiting: deque[tuple[Target, Part | None]] = deque([(root, None)])
    while waiting:
        target, within = waiting.popleft()
        if (version := choose(target, within)) is None:
            continue
        part = Part(target, version, within)
        if isinstance(version, AgentVersion) or LOAD_SKILL in version.bindings:
            part = replace(part, skills=tuple(those_that_fit(part.context(trigger), skills)))
        parts.append(part)
        for kind, model in TARGETS.items():
            ids = [each for each in version.selection.ids(kind) if f"{kind}:{each}" not in seen]
            seen.update(f"{kind}:{each}" for each in ids)
            if ids:
                nested = model.objects.restrict(trigger.creator).filter(pk__in=ids)
                waiting.extend((each, part) for each in nested)
    return parts
