from django.contrib import admin

from gateway.models import ToolSet
from gateway.set_views import delete_tool_set
from pinkfish.console.base import NavigationEntry
from pinkfish.console.mixins import OwnedAdmin


@admin.register(ToolSet)
class ToolSetAdmin(OwnedAdmin):
    route = "tool-sets"
    navigation = NavigationEntry("Building blocks", 85, "Tool sets", "tool")
    intro = "Choices of tools for MCP clients. A set gives nobody a tool that they lack."
    when_empty = "Any member can make one, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "owned_by", "address")
    fields = ("description", "owned_by", "address")
    delete_action = staticmethod(delete_tool_set)
