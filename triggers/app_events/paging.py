"""Asking a polled tool for its next page. MCP has no paging of results, so this goes by the names
that APIs commonly use."""

from collections.abc import Iterator, Mapping
from typing import Any

# In lower case and without underscores.
CURSOR_RESULTS = (
    "nextcursor",
    "nextpagetoken",
    "nexttoken",
    "endcursor",
    "nextpagecursor",
    "continuationtoken",
    "after",
    "cursor",
)
CURSOR_ARGUMENTS = (*CURSOR_RESULTS, "pagetoken", "startcursor", "pagecursor")
OFFSET_ARGUMENTS = ("offset", "startat", "skip")
SIZE_ARGUMENTS = ("limit", "perpage", "pagesize", "maxresults", "first", "count", "top")
MORE_RESULTS = ("hasmore", "hasnextpage")


def next_page_arguments(
    schema: Mapping[str, Any], arguments: dict[str, Any], result: Any, count: int
) -> dict[str, Any] | None:
    """The arguments for the page after `result`, which held `count` items, if there may be one."""
    takes = {_plain(name): name for name in schema.get("properties") or {}}
    if (name := _first(takes, CURSOR_ARGUMENTS)) and (cursor := _cursor(result)):
        return None if arguments.get(name) == cursor else arguments | {name: cursor}
    for name, start, step in (takes.get("page"), 1, 1), (_first(takes, OFFSET_ARGUMENTS), 0, count):
        if name and count and _is_count(now := arguments.get(name, _default(schema, name, start))):
            return arguments | {name: now + step}
    return None


def has_more(result: Any) -> bool | None:
    """What the result says of further pages. None if it says nothing."""
    facts = dict(_facts(result))
    if isinstance(flag := _first(facts, MORE_RESULTS), bool):
        return flag
    return bool(_cursor(result)) if facts.keys() & set(CURSOR_RESULTS) else None


def page_size(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> int | None:
    """How many items were asked for, if the tool has an argument for that."""
    name = _first({_plain(each): each for each in schema.get("properties") or {}}, SIZE_ARGUMENTS)
    size = name and arguments.get(name, _default(schema, name, None))
    return size if _is_count(size) else None


def _cursor(result: Any) -> Any:
    facts = dict(_facts(result))
    return next((facts[name] for name in CURSOR_RESULTS if facts.get(name)), None)


def _facts(result: Any, depth: int = 4) -> Iterator[tuple[str, Any]]:
    """The plain values beside the result's lists, by their plain names."""
    for name, value in result.items() if isinstance(result, dict) and depth else ():
        if isinstance(value, dict):
            yield from _facts(value, depth - 1)
        elif not isinstance(value, list):
            yield _plain(name), value


def _default(schema: Mapping[str, Any], name: str, otherwise: int | None) -> Any:
    described = schema["properties"][name]
    default = described.get("default") if isinstance(described, dict) else None
    return otherwise if default is None else default


def _first(found: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((found[name] for name in names if name in found), None)


def _is_count(value: Any) -> bool:
    return type(value) is int


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
