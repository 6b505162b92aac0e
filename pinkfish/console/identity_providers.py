"""The identity providers that verify the callers of triggers."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.access import MemberRequest
from pinkfish.console.base import Button, ConsoleAdmin, admin_url
from pinkfish.console.site import NavigationEntry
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
