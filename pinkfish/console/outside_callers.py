"""Those who call an A2A channel with connections of their own. An admin can forget one."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.access import MemberRequest
from pinkfish.console.base import Button, ConsoleAdmin, admin_url, column, confirmation_page
from pinkfish.console.site import NavigationEntry
from triggers.a2a.models import OutsideCaller
from triggers.a2a.outside_callers import forget_caller


@admin.register(OutsideCaller)
class OutsideCallerAdmin(ConsoleAdmin):
    route = "outside-callers"
    navigation = NavigationEntry("Oversight", 25, "Outside callers", "person")
    intro = "They call an agent over A2A with their own connections, and cannot sign in."
    when_empty = "They appear once an agent’s A2A channel has end-user connections."
    organization_path = "trigger__organization"
    object_pages = ("forget",)
    list_display = ("caller", "channel", "issuer", "subject", "last_call")
    fields = ("channel", "issuer", "subject", "last_call")
    search_fields = ("member__user__name", "subject")
    list_select_related = (
        "member__user",
        "trigger",
    )
    channel = column("channel", "trigger__name")
    last_call = column("last call", "last_call_at")

    def caller(self, caller: OutsideCaller) -> str:
        return str(caller)

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        return [Button("Forget", admin_url(obj, "forget"), style="danger")]

    def forget(self, request: MemberRequest, caller: OutsideCaller) -> HttpResponse:
        name = str(caller)
        if request.method != "POST":
            effect = "Their connections, tasks, files and memory are deleted."
            return confirmation_page(
                request, f"Forget {name}?", effect, "Forget", admin_url(caller)
            )
        forget_caller(request.member, caller)
        messages.success(request, f"Forgot {name}.")
        return redirect(self.list_url)
