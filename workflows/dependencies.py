"""What agents and workflows need, nested ones included, and who gets it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from uuid import UUID

from accounts.models import Level, Organization
from agents.loop.delegation import MAX_DEPTH
from connections.bulk_resolver import Forecast
from connections.models import Server
from connections.resolver import Resolution
from tools.selection import Selection
from workflows.targets import TARGETS, Target, Version

DRAFT = "draft"


@dataclass(frozen=True)
class Part:
    """An agent or workflow as one run would enter it."""

    target: Target
    selection: Selection
    chain: tuple[str, ...]  # its version's id, after those of the versions that lead to it
    people: Set[UUID]  # who gets this far

    @property
    def is_nested(self) -> bool:
        return len(self.chain) > 1


@dataclass(frozen=True)
class Need:
    server: Server
    pin: str | None
    answers: dict[UUID, Resolution]  # for each member who may use the server


class Outlook:
    def __init__(self, organization: Organization) -> None:
        self.forecast = Forecast(organization)
        self.targets: dict[str, Target] = {}
        self.runners: dict[UUID, set[UUID]] = defaultdict(set)
        self.editors: dict[UUID, set[UUID]] = defaultdict(set)
        for model in TARGETS.values():
            rows = model.objects.filter(organization=organization)
            self.targets |= {each.key: each for each in rows.select_related("published")}
            self.runners |= self.forecast.holders.of(rows)
            self.editors |= self.forecast.holders.of(rows, Level.MANAGE)

    def published(self, target: Target) -> Part | None:
        if (version := target.published) is None:
            return None
        return Part(target, version.selection, (str(version.pk),), self.runners[target.pk])

    def parts(self, root: Part, versions: Mapping[str, Version] | None = None) -> Iterator[Part]:
        """`root`, then what is nested in it: as published, or else in `versions`, by key."""
        seen, waiting = {root.target.key}, deque([root])
        while waiting:
            yield (outer := waiting.popleft())
            for key in outer.selection.choices if len(outer.chain) < MAX_DEPTH else ():
                if key in self.targets and key not in seen:
                    seen.add(key)
                    target = self.targets[key]
                    version = target.published if versions is None else versions.get(key)
                    waiting.append(self._within(outer, target, version))

    def needs(self, part: Part, picks: Mapping[str, str] | None = None) -> Iterator[Need]:
        """`picks` are a trigger's. Each counts like a pin where there is none."""
        servers = filter(None, map(self.forecast.servers.get, part.selection.ids("server")))
        *outer, own = part.chain
        for server in sorted(servers, key=lambda server: server.name):
            pin = part.selection.pin(f"server:{server.pk}") or (picks or {}).get(str(server.pk))
            answers = self.forecast.resolutions(server, pin, own, outer, own_only=picks is not None)
            yield Need(server, pin, answers)

    def _within(self, outer: Part, target: Target, version: Version | None) -> Part:
        if not (version and target.enabled):
            return Part(target, Selection(), (*outer.chain, ""), set())
        people = outer.people & self.runners[target.pk]
        return Part(target, version.selection, (*outer.chain, str(version.pk)), people)
