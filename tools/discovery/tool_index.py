"""Which tools a call may find. Servers' tools stay in memory, as there may be thousands."""

import threading
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from django.db.models import Exists, OuterRef, QuerySet, TextField
from django.db.models.functions import Cast

from accounts.models import Member
from connections.models import Server
from connections.rest.description import WITH_PAGING
from core.db.prepared import prepared, prepared_values
from tools.calls.context import CallContext
from tools.catalog import Tool, available_toolsets
from tools.discovery.live_index import MAX_ORGANIZATIONS_IN_MEMORY, LiveIndex
from tools.discovery.ranking.documents import Document, lead_of, parameter_text
from tools.embedded.provider import services
from tools.models import ServerTool
from tools.selection import Selection
from tools.servers.provider import server_key

# Servers go by their id as the database writes it: thousands of UUIDs take longer than a search.
_ID_TEXT = Cast("pk", TextField())
MAX_SERVER_SETS_IN_MEMORY = 8

# Each server's id, and the revision of its tools.
_Revisions = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class _ServerTools:
    key: str  # the server's toolset key
    revision: int  # the server's, when its tools were read
    names: dict[str, str]  # public names by document id

    def chosen_by(self, selection: Selection) -> dict[str, str]:
        if self.key not in selection.choices:
            return {}
        return {
            id_: name
            for id_, name in self.names.items()
            if selection.includes(self.key, name.partition("_")[2])
        }


def _revisions(servers: QuerySet[Server]) -> QuerySet[Server, tuple[str, int]]:
    return servers.order_by().values_list(_ID_TEXT, "tools_revision")


@prepared_values
def _usable_revisions(member: Member) -> QuerySet[Server, tuple[str, int]]:
    return _revisions(Server.objects.restrict(member))


@prepared
def _switched_off(member: Member) -> QuerySet[ServerTool]:
    # Not a join, which would visit every server to find these few tools.
    ours = Server.objects.filter(pk=OuterRef("server_id"), organization=member.organization_id)
    off = ServerTool.objects.filter(Exists(ours), enabled=False)
    return off.order_by().only("server_id", "name")


def _merged(parts: Iterable[dict[str, str]]) -> dict[str, str]:
    return {id_: name for part in parts for id_, name in part.items()}


def document_id(toolset_key: str, own_name: str) -> str:
    return f"{toolset_key.partition(':')[2]}/{own_name}"


class ToolIndex(LiveIndex):
    def __init__(self, organization_id: uuid.UUID) -> None:
        super().__init__(organization_id, "tool")
        self._listing_lock = threading.Lock()
        self._listings: dict[str, _ServerTools] = {}
        # Keyed by what the access check has just answered, so no permission is remembered.
        self._all_names = lru_cache(MAX_SERVER_SETS_IN_MEMORY)(self._names_at)
        self.put(
            _document(service.name, service.description, tool)
            for service in services().values()
            for tool in service.tools.values()
        )

    def read_servers(self) -> None:
        """Read the tools of the servers that changed, whoever may use them."""
        servers = Server.objects.filter(organization=self._organization_id)
        with self._listing_lock:
            revisions = dict(_revisions(servers))
            kept = {pk: e for pk, e in self._listings.items() if e.revision == revisions.get(pk)}
            self._listings = kept | self._read(
                servers.filter(pk__in=revisions.keys() - kept.keys())
            )

    def _read(self, changed: QuerySet[Server]) -> dict[str, _ServerTools]:
        servers = {server.pk: server for server in changed.annotate(id_text=_ID_TEXT)}
        listings = {
            pk: _ServerTools(server_key(e), e.tools_revision, {}) for pk, e in servers.items()
        }
        tools = ServerTool.objects.filter(server__in=servers, listed=True)
        documents = []
        for tool in tools.only("server_id", "name", "description", "input_schema"):
            server, listing = servers[tool.server_id], listings[tool.server_id]
            id_ = document_id(listing.key, tool.name)
            listing.names[id_] = f"{server.slug}_{tool.name}"
            said = lead_of(tool.description) if server.openapi else tool.description
            if server.openapi:  # this argument is ours, and says nothing of the operation
                tool.input_schema.get("properties", {}).pop(WITH_PAGING, None)
            texts = (said, server.name, server.description)
            documents.append(Document(id_, tool.name, *texts, parameter_text(tool.input_schema)))
        self.put(documents)
        return {servers[pk].id_text: listing for pk, listing in listings.items()}

    def findable(self, context: CallContext) -> dict[str, str]:
        """Public names by document id, by the access that the database gives at this moment."""
        return self._server_tool_names(context) | self._other_tool_names(context)

    def _server_tool_names(self, context: CallContext) -> dict[str, str]:
        usable, selection = tuple(_usable_revisions(context.member)), context.selection
        if selection is None or selection.everything:
            names = dict(self._all_names(usable))
        else:
            names = _merged(each.chosen_by(selection) for each in self._listings_at(usable))
        for tool in _switched_off(context.member):
            names.pop(document_id(f"server:{tool.server_id}", tool.name), None)
        return names

    def _names_at(self, revisions: _Revisions) -> dict[str, str]:
        return _merged(each.names for each in self._listings_at(revisions))

    def _listings_at(self, revisions: _Revisions) -> Iterator[_ServerTools]:
        for id_text, revision in revisions:
            listing = self._listings.get(id_text)
            if listing is None or listing.revision != revision:
                self.read_servers()
                listing = self._listings.get(id_text)
            if listing:
                yield listing

    def _other_tool_names(self, context: CallContext) -> dict[str, str]:
        selection = context.selection
        found = [
            (_document(toolset.name, toolset.description, tool), tool.name)
            for toolset in available_toolsets(context, without="server")
            for tool in toolset.tools
            # An agent has its locked tools already, and they are in no selection.
            if selection is None or selection.includes(tool.toolset_key, tool.own_name)
            if tool.is_offered(context)
        ]
        self.put(document for document, _ in found)
        return {document.id: name for document, name in found}


def _document(group: str, group_description: str, tool: Tool) -> Document:
    id_ = document_id(tool.toolset_key, tool.own_name)
    parameters = parameter_text(tool.input_schema)
    return Document(id_, tool.own_name, tool.description, group, group_description, parameters)


@lru_cache(maxsize=MAX_ORGANIZATIONS_IN_MEMORY)
def tool_index(organization_id: uuid.UUID) -> ToolIndex:
    return ToolIndex(organization_id)
