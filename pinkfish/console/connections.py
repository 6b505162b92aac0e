from typing import Any

from django.contrib import admin
from django.db.models import QuerySet

from accounts.change_impact import Breakage, impact_of_deleting
from accounts.models import Member
from connections.actions import delete_connection
from connections.models import Connection
from pinkfish.console.base import NavigationEntry, badge, column
from pinkfish.console.mixins import OwnedAdmin, OwnerFilter
from pinkfish.console.servers import ServerFilter


def needing_reconnect(connections: QuerySet[Connection]) -> list[Connection]:
    of_members = connections.filter(owner__is_active=True, owner__sponsor=None)
    in_service = of_members.select_related("server", "owner__user")
    return [each for each in in_service if each.needs_reconnect]


class RenewalFilter(admin.SimpleListFilter):
    title = parameter_name = "status"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [("reconnect", "Reconnect")]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.value():
            return queryset
        return queryset.filter(pk__in=[each.pk for each in needing_reconnect(queryset)])


@admin.register(Connection)
class ConnectionAdmin(OwnedAdmin):
    route = "connections"
    navigation = NavigationEntry("Oversight", 20, "Connections", "link")
    intro = "Everyone’s accounts. You can delete one, but not use it or see its credentials."
    when_empty = "Members connect their own accounts, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "server", "owned_by", "status", "last_use")
    list_filter = (ServerFilter, RenewalFilter, OwnerFilter)
    fields = ("server", "owned_by", "status", "last_use")
    list_select_related = ("owner__user", "server")
    delete_action = staticmethod(delete_connection)
    last_use = column("last use", "last_used_at", empty="Never")

    def status(self, connection: Any) -> str:
        if not connection.owner.is_active:
            return badge("Owner deactivated")
        if connection.needs_reconnect:
            return badge("Reconnect", "warning")
        if connection.pk == connection.server.organization_account_id:
            return badge("Organization account", "accent")
        return badge("Connected", "success")

    def effect_of_deleting(self, actor: Member, obj: Connection) -> tuple[str, list[Breakage]]:
        explanation = "Its credentials and shares go, and pins to it break."
        return explanation, impact_of_deleting(actor, obj)
