import re
from collections.abc import Iterable
from typing import Any

from agents.models import Agent
from connections.models import Connection, Server
from pinkfish.workspace.entries import Spec, WorkspaceContext
from pinkfish.workspace.sections.servers import check_tool_name
from tools.embedded.provider import services
from tools.resources.models import Resource
from tools.selection import Choice, Selection
from tools.servers.provider import server_key
from workflows.models import Workflow

# An entry's lists of slugs, and what they name.
ATTACHED: dict[str, Any] = {"agents": Agent, "workflows": Workflow, "resources": Resource}

# How an exported file keeps a pin, pick or model that is gone, so that it stays broken.
DELETED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ChoiceSpec(Spec):
    only: list[str] | None = None
    pin: str | None = None

    def for_service(self, context: WorkspaceContext, slug: str) -> Choice:
        if self.pin:
            raise context.error(f"“{slug}” is built in, and takes no connection.", "pin")
        if not services()[slug].choosable:
            raise context.error(f"Only Coworker and tokens of scope build have “{slug}”.")
        tools = services()[slug].tools
        for index, name in enumerate(self.only or ()):
            if name not in tools:
                message = f"“{slug}” has no tool “{name}”. It has: {', '.join(tools)}."
                raise context.error(message, "only", index)
        return Choice(None if self.only is None else frozenset(self.only))

    def for_server(self, context: WorkspaceContext, server: Server) -> Choice:
        only = None if self.only is None else frozenset(self.only)
        for index, name in enumerate(self.only or ()):
            check_tool_name(context, server, name, "only", index)
        if not self.pin or DELETED_ID.fullmatch(self.pin):
            return Choice(only, self.pin)
        pinned = context.find(Connection, self.pin, "pin")
        if pinned.server_id != server.pk:
            context.warn(f"“{self.pin}” is for another server, so calls will be refused.", "pin")
        return Choice(only, str(pinned.pk))


def read_selection(context: WorkspaceContext, entry: Any, lists: Iterable[str]) -> dict[str, Any]:
    """The selection to store, from the entry's `tools` and these of its `ATTACHED` lists."""
    with context.at("tools"):
        choices = read_choices(context, entry.tools)
    for name in lists:
        for index, slug in enumerate(getattr(entry, name)):
            choices[context.find(ATTACHED[name], slug, name, index).key] = Choice()
    return Selection(choices).to_json()


def export_selection(
    context: WorkspaceContext, stored: dict[str, Any], lists: Iterable[str]
) -> dict[str, Any]:
    fields: dict[str, Any] = {"tools": export_choices(context, stored)}
    for name in lists:
        ids = Selection.from_json(stored).ids(name.removesuffix("s"))
        attached = context.rows(ATTACHED[name]).filter(pk__in=ids)
        fields[name] = list(attached.order_by("slug").values_list("slug", flat=True))
    return fields


def read_choices(context: WorkspaceContext, written: dict[str, ChoiceSpec]) -> dict[str, Choice]:
    choices = {}
    for slug, entry in written.items():
        with context.at(slug):
            if slug in services() and not context.stored(Server, slug):
                choices[services()[slug].key] = entry.for_service(context, slug)
            else:
                server = context.find(Server, slug)
                choices[server_key(server)] = entry.for_server(context, server)
    return choices


def export_choices(context: WorkspaceContext, stored: dict[str, Any]) -> dict[str, ChoiceSpec]:
    servers = {server_key(each): each.slug for each in context.rows(Server)}
    pins = context.slugs_by_id(Connection)
    return {
        servers.get(key, key.removeprefix("service:")): ChoiceSpec(
            only=choice.get("only"), pin=pins.get(choice.get("pin"), choice.get("pin"))
        )
        for key, choice in stored.items()
        if key in servers or key.startswith("service:")
    }
