"""The one walk over what an agent or workflow reaches, by the rules that a run follows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import UUID

from accounts.models import Level, Member, Organization
from agents.loop.delegation import MAX_DEPTH
from connections.bulk_resolver import BulkResolver
from connections.models import Server
from connections.resolver import Resolution, resolve
from tools.calls.context import CallContext, Via
from tools.catalog import Tool, available_tools
from tools.models import is_harmless
from tools.skills.models import SkillVersion
from workflows.models import TARGETS, Target, Version

# Stands in for a version's id.
DRAFT = "draft"


@dataclass(frozen=True)
class Dependency:
    """An agent or workflow that a run can enter, in the version that it would run."""

    target: Target
    version: Version
    caller: "Dependency | None" = None  # None for the one that the run starts with
    skills: tuple[SkillVersion, ...] = ()  # those that it may load; only triggers fill this in

    @property
    def chain(self) -> list[str]:
        """The ids of its callers' versions, outermost first, and then of its own."""
        return [*(self.caller.chain if self.caller else []), str(self.version.pk)]

    @property
    def nested_keys(self) -> list[str]:
        """The keys of the agents and workflows that it selects. Empty at the depth limit."""
        keys = self.version.selection.choices if len(self.chain) < MAX_DEPTH else ()
        return [key for key in keys if key.partition(":")[0] in TARGETS]

    def pin(self, server: Server) -> str | None:
        return self.version.selection.pin(f"server:{server.pk}")

    def resolve(
        self, member: Member, server: Server, pick: str | None, *, own_only: bool
    ) -> Resolution:
        *callers, own = self.chain
        return resolve(
            member,
            server,
            pick=pick,
            pin=self.pin(server),
            through=own,
            delegated_by=callers,
            own_only=own_only,
        )


# Given an agent or workflow and its caller, the version that would run, if there is one.
ChooseVersion = Callable[[Target, Dependency | None], Version | None]


def walk(
    root: Dependency,
    load: Callable[[Collection[str]], Iterable[Target]],
    choose_version: ChooseVersion,
    *,
    include_switched_off: bool = False,
) -> list[Dependency]:
    """`root`, then all that a run of it can enter, each once and by its shortest path.

    `load` turns keys into the agents and workflows that the runner may use. The walk leaves out
    what is too deep, switched off, unpublished or without a version to run, and all inside it.
    """
    found, seen = [root], {root.target.key}
    for caller in found:
        keys = [key for key in caller.nested_keys if key not in seen]
        seen.update(keys)
        for target in load(keys):
            is_callable = target.published_id and (target.enabled or include_switched_off)
            if is_callable and (version := choose_version(target, caller)):
                found.append(Dependency(target, version, caller))
    return found


def load_runnable(member: Member, keys: Collection[str]) -> Iterator[Target]:
    """The agents and workflows with these keys on which `member` has Run."""
    for kind, model in TARGETS.items():
        if ids := [key.partition(":")[2] for key in keys if key.startswith(f"{kind}:")]:
            yield from model.objects.restrict(member).filter(pk__in=ids).select_related("published")


def version_chooser(accepted: Mapping[str, str] | None) -> ChooseVersion:
    """Chooses as a run does whose `versions` are `accepted`: with None, the published one."""

    def choose(target: Target, _: Dependency | None) -> Version | None:
        if accepted is None:
            return target.published
        pk = accepted.get(target.key)
        return target.versions.filter(pk=pk).first() if pk else None

    return choose


def run_annotations(context: CallContext, tool: Tool) -> dict[str, Any]:
    """MCP's hints for an agent or workflow: the widest of all that the caller's run can reach."""
    hints = [each.annotations for each in _reached_tools(context, tool) if not each.resumable]
    return {
        "readOnlyHint": all(each.get("readOnlyHint") is True for each in hints),
        "destructiveHint": not all(map(is_harmless, hints)),
        "openWorldHint": any(each.get("openWorldHint") is not False for each in hints),
    }


def _reached_tools(context: CallContext, tool: Tool) -> Iterator[Tool]:
    load = partial(load_runnable, context.member)
    choose = version_chooser(context.supervisor.accepted_versions())
    for target in load([tool.toolset_key]):
        version = choose(target, None) or target.published
        for each in walk(Dependency(target, version), load, choose) if version else ():
            via = (Via(each.target.key, str(each.version.pk)),)
            inside = replace(context, selection=each.version.selection, via=via, tool_set=None)
            yield from available_tools(inside)


def draft_of(target: Target) -> Dependency:
    """The root for a walk over the draft, as an unsaved version whose id is `DRAFT`."""
    return Dependency(target, target.versions.model(pk=DRAFT, **target.definition()))


@dataclass(frozen=True)
class ServerAccess:
    server: Server
    pin: str | None
    answers: dict[UUID, Resolution]  # for each member who may use the server


class AccessMap:
    """Who gets what through an organization's agents and workflows, read in bulk at the start."""

    def __init__(self, organization: Organization) -> None:
        self.forecast = BulkResolver(organization)
        self.targets: dict[str, Target] = {}
        self.runners: dict[UUID, set[UUID]] = defaultdict(set)
        self.editors: dict[UUID, set[UUID]] = defaultdict(set)
        for model in TARGETS.values():
            rows = model.objects.filter(organization=organization)
            self.targets |= {each.key: each for each in rows.select_related("published")}
            self.runners |= self.forecast.holders.of(rows)
            self.editors |= self.forecast.holders.of(rows, Level.MANAGE)

    def load(self, keys: Collection[str]) -> list[Target]:
        return [self.targets[key] for key in keys if key in self.targets]

    def walk_published(self, root: Dependency) -> list[Dependency]:
        return walk(root, self.load, version_chooser(None))

    def members_reaching(self, dependencies: list[Dependency]) -> dict[str, set[UUID]]:
        """For the key of each in a walk's result, the ids of those who can get there.

        A member needs Run all along some path within the depth limit, not only the shortest.
        """
        root = dependencies[0].target
        reaching: dict[str, set[UUID]] = {each.target.key: set() for each in dependencies}
        reaching[root.key] = self.runners[root.pk]
        calls = [(each.target.key, key) for each in dependencies for key in each.nested_keys]
        for _ in range(MAX_DEPTH - 1):
            before = dict(reaching)
            for caller, key in calls:
                if key in reaching:
                    arriving = before[caller] & self.runners[self.targets[key].pk]
                    reaching[key] = reaching[key] | arriving
        return reaching

    def servers(
        self, dependency: Dependency, picks: Mapping[str, str] | None = None
    ) -> Iterator[ServerAccess]:
        """Those that it selects. `picks` are a trigger's: each counts as a pin where none is."""
        ids = dependency.version.selection.ids("server")
        servers = filter(None, map(self.forecast.servers.get, ids))
        *callers, own = dependency.chain
        for server in sorted(servers, key=lambda server: server.name):
            pin = dependency.pin(server) or (picks or {}).get(str(server.pk))
            own_only = picks is not None
            answers = self.forecast.resolutions(server, pin, own, callers, own_only=own_only)
            yield ServerAccess(server, pin, answers)
