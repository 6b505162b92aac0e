from typing import Any

from django import forms
from django.contrib import admin

from accounts.access import MemberRequest
from core.errors import Refused
from pinkfish.console.base import ConsoleAdmin, ConsoleForm, NavigationEntry
from tools.embedded.allowed_domains import allow_domain, clean_domain, remove_allowed_domain
from tools.embedded.models import AllowedDomain


class AllowedDomainForm(ConsoleForm):
    name = forms.CharField(
        label="Domain",
        max_length=253,
        help_text="Such as example.com, which covers docs.example.com too. Whoever has a site or "
        "a mailbox there can receive what an agent has read.",
    )

    def clean_name(self) -> str:
        try:
            return clean_domain(self.cleaned_data["name"])
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None


@admin.register(AllowedDomain)
class AllowedDomainAdmin(ConsoleAdmin):
    route = "allowed-domains"
    navigation = NavigationEntry("Building blocks", 75, "Allowed domains", "link")
    intro = "A call asks before it uses an address that outside text chose, except at these."
    when_empty = "Add a domain that you trust with your data, such as your company’s own."
    may = ("add", "delete")
    form = AllowedDomainForm
    list_display = ("name",)
    add_fieldsets = ((None, {"fields": ("name",)}),)
    fields = ("effect",)
    delete_warning = "An address there that no trusted source gave will wait for approval."
    delete_action = staticmethod(remove_allowed_domain)

    def effect(self, domain: AllowedDomain) -> str:
        return f"Agents use any URL or mail address at {domain} without asking."

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        obj.pk = allow_domain(request.member, request.member.organization, obj.name).pk
