"""What discovery finds besides tools. The app that owns such a thing registers a source."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tools.calls.context import CallContext
from tools.discovery.ranking.documents import Document

EntryKind = Literal["connection", "resource", "agentSkill"]
Kind = Literal["tool", "connection", "resource", "agentSkill"]
SkillContext = Literal["workflow-creation", "agent-execution"]


@dataclass(frozen=True)
class Entry:
    document: Document  # its id is the object's primary key
    fields: Mapping[str, Any]  # what a caller is shown; has "name", and may have "id"
    # What `capability_details` adds, read only when it is asked for.
    details: Callable[[], Mapping[str, Any]] = dict
    # Public tool names and server slugs. Finding one of those tools finds this too.
    goes_with: Collection[str] = ()
    contexts: Collection[str] = ()  # the values of `context` that it is for; empty for all

    def goes_with_tool(self, tool_name: str) -> bool:
        return not tool_and_server_names(tool_name).isdisjoint(self.goes_with)


def tool_and_server_names(tool_name: str) -> set[str]:
    """A tool's public name and its server's slug: what an entry's `goes_with` may hold."""
    return {tool_name, tool_name.partition("_")[0]}


# Gives only what the context may use, by the access that the database gives at this moment.
Source = Callable[[CallContext], Iterable[Entry]]

_SOURCES: dict[str, list[Source]] = defaultdict(list)


def register(kind: EntryKind, source: Source) -> None:
    _SOURCES[kind].append(source)


def find_entries(kind: str, context: CallContext) -> list[Entry]:
    return [entry for source in _SOURCES.get(kind, ()) for entry in source(context)]
