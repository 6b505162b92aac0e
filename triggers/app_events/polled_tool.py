"""The tool that a trigger polls, the account that it is asked with, and its result as items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from accounts.models import Member
from connections.models import Connection, Server
from connections.resolver import PickOne, Reconnect, Use, resolve
from core.errors import Refused
from core.json_values import digest
from tools.calls.context import CallContext, Supervisor
from tools.catalog import PROVIDERS, Tool
from tools.selection import Choice, Selection
from triggers.app_events.events import evaluate
from triggers.kinds import kind_of
from triggers.models import Trigger

MAX_ITEMS = 1_000
KEY_CHARACTERS = 20


@dataclass(frozen=True)
class _FixedConnection(Supervisor):
    connection_id: str | None

    def pick(self, server_id: str) -> str | None:
        return self.connection_id


def is_pollable(tool: Tool) -> bool:
    return tool.read_only and not tool.needs_approval


def require_server(member: Member, name: str) -> Server:
    server = Server.objects.restrict(member).filter(slug=name.partition("_")[0]).first()
    if server is None:
        raise Refused(f"There is no tool “{name}” that {member.email} may use.")
    return server


def require_pollable_tool(member: Member, name: str) -> Tool:
    prefix, _, own_name = name.partition("_")
    if (tool := PROVIDERS["server"].find(member, prefix, own_name)) is None:
        raise Refused(f"There is no tool “{name}” that {member.email} may use.")
    if not is_pollable(tool):
        fault = "needs approval" if tool.read_only else "is not marked read-only by its server"
        raise Refused(f"“{name}” {fault}, so it cannot be polled.")
    return tool


def find_pollable_tool(member: Member, name: str) -> Tool | None:
    """As `require_pollable_tool`, but None while the server has listed no tools.

    A workspace file may name a tool of a server that has not answered yet.
    """
    has_tools = require_server(member, name).tools.exists()
    return require_pollable_tool(member, name) if has_tools else None


def choose_connection(trigger: Trigger) -> Connection | None:
    """The one in its settings, or the one that the resolver names now."""
    server, pick = require_server(trigger.creator, trigger.settings["tool"]), None
    if slug := trigger.settings["connection"]:
        pick = server.connections.restrict(trigger.creator).filter(slug=slug).first()
        if pick is None:
            raise Refused(f"There is no connection “{slug}” to “{server}” that it may use.")
    answer = resolve(trigger.creator, server, pick=str(pick.pk) if pick else None)
    if isinstance(answer, Use | Reconnect):
        return answer.connection
    if isinstance(answer, PickOne):
        raise Refused(f"Several connections fit “{server}”. Choose one in the trigger’s settings.")
    raise Refused(f"Connect an account on “{server}” first.")


def call_context(trigger: Trigger, tool: Tool, connection_id: str | None) -> CallContext:
    job = f"poll.{trigger.pk}"
    return CallContext(
        member=trigger.creator,
        surface=kind_of(trigger).surface,
        job=job,
        scope=job,
        selection=Selection({tool.toolset_key: Choice(frozenset([tool.own_name]))}),
        summarize=False,
        supervisor=_FixedConnection(connection_id),
    )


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
