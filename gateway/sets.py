"""What answers at a tool set's address, and what a token that is limited to a set reaches."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Member
from accounts.models.tokens import Scope, Token
from agents.llm.tool_names import tool_aliases
from core.db.fields import storable
from core.db.prepared import prepared
from gateway.abandoned_writes import current_delivery
from gateway.calls import gateway_context
from gateway.endpoints import (
    MAX_LISTED_NAME_LENGTH,
    Endpoint,
    NoSuchServer,
    NoSuchTool,
    Offer,
    describe_tool,
    make_offer,
)
from gateway.json_rpc import HTTP_ERROR, Json, JsonRpcError
from gateway.models import GATEWAY, SETS, ToolSet
from gateway.own_tools import building_endpoint, endpoint_at
from tools.calls.call_path import refuse_unknown_tool
from tools.catalog import find_tool


@dataclass(frozen=True)
class SetEndpoint(Endpoint):
    member: Member
    tool_set: ToolSet

    def instructions(self) -> str:
        return self.tool_set.description or self.tool_set.name

    def definitions(self) -> list[Json]:
        context, tools = gateway_context(self.member), self.tool_set.tools_for(self.member)
        listed = tool_aliases((tool.name for tool in tools), max_length=MAX_LISTED_NAME_LENGTH)
        return [describe_tool(context, tool) | {"name": listed[tool.name]} for tool in tools]

    def find(self, name: str) -> Offer:
        context, name = gateway_context(self.member), storable(name)[:320]
        tool = find_tool(context, name) or find_tool(context, self._public_name(name))
        if tool is None:
            raise NoSuchTool(refuse_unknown_tool(context, name).summary)
        return make_offer(self.member, tool)

    def _public_name(self, alias: str) -> str:
        names = (tool.name for tool in self.tool_set.tools_for(self.member))
        listed = tool_aliases(names, max_length=MAX_LISTED_NAME_LENGTH)
        return next((name for name, each in listed.items() if each == alias), alias)


def endpoint_for(token: Token, slug: str) -> Endpoint:
    """What answers `token` at /`slug`. At a set, the rest of the request is limited to that set.

    Raises `NoSuchServer`, or `JsonRpcError` for a limited token outside its set.
    """
    member, tool_set = token.member, None
    current_delivery.get().token_scope = token.scope
    if token.scope == Scope.BUILD:
        return building_endpoint(member)
    if token.tool_set_id:
        tool_set = _own_set(token, slug)
    elif not slug.startswith(SETS):
        return endpoint_at(member, slug)
    elif not (tool_set := next(iter(_set_at(member, slug.removeprefix(SETS))), None)):
        raise NoSuchServer(slug)
    delivery = current_delivery.get()
    delivery.tool_set, delivery.limited_to = tool_set.selection, token.tool_set_id
    return SetEndpoint(member, tool_set)


def _own_set(token: Token, slug: str) -> ToolSet:
    tool_set = next(iter(_set_with_id(token.member, token.tool_set_id)), None)
    if tool_set is None:
        message = "This token is limited to a tool set that is no longer available to you."
        raise JsonRpcError(HTTP_ERROR, message, 403)
    # A client that was set up for /gateway gets the set there.
    if slug not in (GATEWAY, SETS + tool_set.slug):
        raise JsonRpcError(HTTP_ERROR, f"This token is limited to {tool_set.address}.", 403)
    return tool_set


@prepared
def _set_at(member: Member, slug: str) -> QuerySet[ToolSet]:
    return ToolSet.objects.restrict(member).filter(slug=slug)


@prepared
def _set_with_id(member: Member, pk: UUID) -> QuerySet[ToolSet]:
    return ToolSet.objects.restrict(member).filter(pk=pk)
