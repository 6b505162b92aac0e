"""Servers. A command runs on the host, so it is neither shown nor changed here."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse

from accounts.access import MemberRequest
from accounts.change_impact import Breakage, impact_of, impact_of_deleting
from accounts.models import Member
from connections.models import Server
from connections.servers import add_server, change_server, delete_server
from pinkfish.console.base import (
    Button,
    ConsoleForm,
    Effect,
    FixedChoiceFilter,
    NavigationEntry,
    admin_url,
    badge,
    column,
    two_lines,
)
from pinkfish.console.mixins import OwnedAdmin
from tools.servers.forms import HiddenQueryForm
from tools.servers.sync import request_sync, sync_server
from tools.tool_settings import set_trusted_results


class ServerFilter(admin.SimpleListFilter):
    title = parameter_name = "server"

    def lookups(self, request: MemberRequest, model_admin: Any) -> list[tuple[str, str]]:  # type: ignore[override]
        return list(request.member.organization.servers.values_list("slug", "name"))

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(server__slug=self.value()) if self.value() else queryset


class ListingFilter(FixedChoiceFilter):
    title = parameter_name = "status"
    options = {
        "listed": ("Listed", Q(sync_error="", synced_at__isnull=False)),
        "failing": ("Cannot list its tools", ~Q(sync_error="")),
    }


class ServerForm(ConsoleForm, HiddenQueryForm):
    trusted = forms.BooleanField(
        label="Trust the addresses in its results",
        required=False,
        help_text="Calls may then send data there without asking. For a directory, not for a "
        "mailbox or anything else that outsiders can write to.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["trusted"] = self.instance.trusted_results

    class Meta:
        widgets = {"description": forms.Textarea(attrs={"rows": 3})}
        help_texts = {
            "url": "If the URL, the sign-in or the header changes, everyone must reconnect.",
            "new_tool_approval": "For tools that the server lists from now on.",
        }


@admin.register(Server)
class ServerAdmin(OwnedAdmin):
    route = "servers"
    navigation = NavigationEntry("Building blocks", 50, "Servers", "data")
    intro = "The MCP servers and REST APIs whose tools agents can call."
    when_empty = "Add one by its URL. It is yours alone until you share it."
    may = ("add", "change", "delete")
    object_posts = ("list_tools",)
    form = ServerForm
    list_display = ("server", "auth", "owned_by", "tool_count", "status")
    list_filter = ("auth", ListingFilter)
    readonly_fields = ("location", "owned_by", "listing")
    ordering = ("name",)
    delete_action = staticmethod(delete_server)
    tool_count = column("tools", "tool_count")

    def get_fields(self, request: MemberRequest, obj: Any = None) -> list[str]:
        address = ["location"] if obj and obj.command else ["url", "auth", "api_key_name"]
        facts = ["owned_by", "listing"] if obj else []
        return ["name", "description", *address, "new_tool_approval", "trusted", *facts]

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        listed = Count("tools", filter=Q(tools__listed=True))
        return super().get_queryset(request).annotate(tool_count=listed)

    @admin.display(description="server", ordering="name")
    def server(self, server: Server) -> str:
        return two_lines(server.name, server.shown_url or "By command")

    @admin.display(description="address")
    def location(self, server: Server) -> str:
        return "It runs by a command, which only the operator can change, in a workspace file."

    def status(self, server: Server) -> str:
        if server.sync_error:
            return badge("Cannot list its tools", "error")
        return badge("Listed", "success") if server.synced_at else badge("Not listed yet")

    @admin.display(description="status")
    def listing(self, server: Server) -> str:
        return two_lines(self.status(server), server.sync_error)

    def buttons(self, request: MemberRequest, obj: Server) -> list[Button]:
        tools = f"{reverse('admin:tools_servertool_changelist')}?server={obj.slug}"
        buttons = [Button("Tools", tools), *super().buttons(request, obj)]
        if obj.auth == Server.Auth.OAUTH:
            buttons.append(Button("OAuth app", reverse("oauth:client", args=[obj.slug])))
        return [*buttons, Button("List tools now", admin_url(obj, "list_tools"), posts=True)]

    def effect_of_saving(self, actor: Member, stored: Server, form: Any) -> Effect | None:
        if form.instance.address == stored.address or not stored.connections.exists():
            return None
        breakages = impact_of(actor, lambda: change_server(actor, form.instance))
        return f"Change the address of “{stored}”?", "Everyone will have to reconnect.", breakages

    def save_model(self, request: MemberRequest, obj: Server, form: Any, change: bool) -> None:
        if change:
            change_server(request.member, obj)
        else:
            obj.organization, obj.owner = request.member.organization, request.member
            add_server(request.member, obj)
        set_trusted_results(request.member, obj, form.cleaned_data["trusted"])
        if obj.synced_at is None:
            request_sync(obj)

    def response_add(self, request: Any, obj: Server, *args: Any) -> HttpResponse:
        """Its own page shows which of its tools will ask."""
        return redirect("tools:server", obj.slug)

    def list_tools(self, request: MemberRequest, server: Server) -> HttpResponse:
        if sync_server(server):
            count = server.tools.filter(listed=True).count()
            messages.success(request, f"“{server}” lists {count} tool{pluralize(count)}.")
        else:
            messages.error(request, server.sync_error)
        return redirect(admin_url(server))

    def effect_of_deleting(self, actor: Member, obj: Server) -> tuple[str, list[Breakage]]:
        explanation = "Everyone’s connections to it and the settings of its tools are deleted too."
        return explanation, impact_of_deleting(actor, obj)
