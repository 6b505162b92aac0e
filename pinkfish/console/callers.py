"""Who calls from outside: the issuers that verify callers, and the callers of A2A channels."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.access import MemberRequest
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    NavigationEntry,
    admin_url,
    column,
    confirmation_page,
)
from triggers.a2a.models import OutsideCaller
from triggers.a2a.outside_callers import forget_caller
from triggers.callers.verification import delete_provider, fetch_keys, save_provider
from triggers.models import IdentityProvider


@admin.register(IdentityProvider)
class IdentityProviderAdmin(ConsoleAdmin):
    route = "identity-providers"
    navigation = NavigationEntry("Building blocks", 26, "Trusted issuers", "shield")
    intro = "Identity providers whose tokens a trigger or channel can require of its callers."
    when_empty = "To add one you need its issuer, its JWKS address and the audience of its tokens."
    may = ("add", "change", "delete")
    object_posts = ("test",)
    list_display = ("name", "issuer", "audience")
    fields = ("name", "issuer", "audience", "jwks_url")
    delete_action = staticmethod(delete_provider)

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        return [Button("Test", admin_url(obj, "test"), posts=True)]

    def test(self, request: MemberRequest, provider: IdentityProvider) -> HttpResponse:
        messages.success(request, f"Signing keys found: {len(fetch_keys(provider.jwks_url))}.")
        return redirect(admin_url(provider))

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        obj.organization = request.member.organization
        save_provider(request.member, obj)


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
    list_select_related = ("member__user", "trigger")
    caller = column("caller", "member", sortable=False)
    channel = column("channel", "trigger__name")
    last_call = column("last call", "last_call_at")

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
