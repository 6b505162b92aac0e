"""Asking the resolver, before any step, about every connection that a workflow can reach."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from accounts.models import Member
from agents.loop.delegation import MAX_DEPTH
from connections.models import Server
from connections.resolver import Resolution, Use, resolve
from core.errors import Refused
from tools.catalog import PROVIDERS, Toolset
from tools.selection import Selection
from workflows.models import WorkflowVersion
from workflows.targets import TARGETS, Version

ASK_THE_OWNER = "Ask the workflow owner to share them, or select your own before running."


@dataclass(frozen=True)
class Need:
    server: Server
    resolution: Resolution

    @property
    def is_met(self) -> bool:
        return isinstance(self.resolution, Use)


@dataclass(frozen=True)
class Preflight:
    needs: tuple[Need, ...]  # one for each server that needs a connection
    unavailable: tuple[str, ...]  # tools that steps name and the member cannot use

    @property
    def missing(self) -> list[Server]:
        return [need.server for need in self.needs if not need.is_met]

    @property
    def is_ready(self) -> bool:
        return not (self.missing or self.unavailable)

    @property
    def message(self) -> str:
        sentences = []
        if self.missing:
            names = ", ".join(server.name for server in self.missing)
            sentences.append(f"Missing connections: {names}. {ASK_THE_OWNER}")
        if self.unavailable:
            names = ", ".join(self.unavailable)
            sentences.append(f"This workflow uses tools that are not available to you: {names}.")
        return " ".join(sentences)


class ConnectionsNotReady(Refused):
    def __init__(self, checked: Preflight) -> None:
        super().__init__(checked.message)
        self.preflight = checked


def preflight(
    member: Member,
    version: WorkflowVersion,
    picks: Mapping[str, str] | None = None,
    versions: Mapping[str, str] | None = None,
) -> Preflight:
    """`picks` and `versions` are as on a `Run`. Nested agents and workflows count too."""
    needs: dict[str, Need] = {}
    unavailable: list[str] = []
    seen = {f"workflow:{version.workflow_id}"}
    waiting: deque[tuple[Version, list[str]]] = deque([(version, [])])
    while waiting:
        current, callers = waiting.popleft()
        selection, own_id = current.selection, str(current.pk)
        toolsets = list(chosen_toolsets(member, selection))
        if isinstance(current, WorkflowVersion):
            offered = {(tool.name, each.key) for each in toolsets for tool in each.tools}
            unavailable += [
                name for name, key in current.bindings.items() if (name, key) not in offered
            ]
        for toolset in toolsets:
            if server := toolset.server:
                pin = selection.pin(toolset.key)
                # As in the run, a trigger's picks do not override pins.
                pick = None if pin and versions else (picks or {}).get(str(server.pk))
                answer = resolve(
                    member,
                    server,
                    pick=pick,
                    pin=pin,
                    through=own_id,
                    delegated_by=callers,
                    own_only=versions is not None,
                )
                is_first_word = toolset.key not in needs or needs[toolset.key].is_met
                if is_first_word and answer != Use(None, "keyless"):
                    needs[toolset.key] = Need(server, answer)
            elif toolset.key not in seen and len(callers) + 1 < MAX_DEPTH:
                seen.add(toolset.key)
                if nested := _nested_version(toolset.key, versions):
                    waiting.append((nested, [*callers, own_id]))
    by_name = sorted(needs.values(), key=lambda need: need.server.name)
    return Preflight(tuple(by_name), tuple(dict.fromkeys(unavailable)))


def chosen_toolsets(member: Member, selection: Selection) -> Iterator[Toolset]:
    for kind, provider in PROVIDERS.items():
        if ids := selection.ids(kind):
            yield from (e for e in provider.toolsets(member, ids) if e.key in selection.choices)


def _nested_version(key: str, versions: Mapping[str, str] | None) -> Version | None:
    kind, _, pk = key.partition(":")
    nested = TARGETS[kind].objects.filter(pk=pk).first() if kind in TARGETS else None
    if nested is None:
        return None
    wanted = nested.published_id if versions is None else versions.get(key)
    return nested.versions.filter(pk=wanted).first() if wanted else None
