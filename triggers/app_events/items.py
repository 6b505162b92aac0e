"""A tool's result as items, each with a key."""

from collections.abc import Mapping
from typing import Any

from core.errors import Refused
from triggers.app_events.expressions import evaluate
from triggers.callers.keys import digest

MAX_ITEMS = 1_000
KEY_CHARACTERS = 20


def items_by_key(result: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The result's items by a digest of their key. Of items with one key, the first counts."""
    items = _list_at(settings["items"], result) if settings["items"] else _only_list(result)
    if len(items) > MAX_ITEMS:
        raise Refused(f"The tool returned more than {MAX_ITEMS:,} items. Ask it for the newest.")
    keyed: dict[str, Any] = {}
    for item in items:
        key = evaluate(settings["item_key"], item) if isinstance(item, dict | list) else item
        if key is None or key == "":
            raise Refused(f"An item has no “{settings['item_key']}”.{_describe_fields(item)}")
        keyed.setdefault(digest(key)[:KEY_CHARACTERS], item)
    return keyed


def _list_at(path: str, result: Any) -> list[Any]:
    items = evaluate(path, result)
    # Some APIs leave an empty list out.
    if items is None and (result == "" or (isinstance(result, dict) and not _lists_in(result))):
        return []
    if not isinstance(items, list):
        raise Refused(f"The result has no list at “{path}”.{_describe_fields(result)}")
    return items


def _only_list(result: Any) -> list[Any]:
    if isinstance(result, list) or not result:
        return result or []
    if not isinstance(result, dict):
        raise Refused("The tool answers with text, where a list in JSON is needed.")
    if len(lists := _lists_in(result)) != 1:
        raise Refused(f"Say where in the result the list is.{_describe_fields(result)}")
    return lists[0]


def _lists_in(result: dict[str, Any]) -> list[list[Any]]:
    return [each for each in result.values() if isinstance(each, list)]


def _describe_fields(value: Any) -> str:
    return f" Its fields are: {', '.join(value)[:200]}." if isinstance(value, dict) else ""
