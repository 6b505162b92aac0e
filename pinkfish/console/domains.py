"""Domains, whose people join by single sign-on."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from accounts.access import MemberRequest
from accounts.models.invitations import Domain
from accounts.sign_in.domains import claim_domain, normalize_domain, remove_domain
from pinkfish.console.base import ConsoleAdmin, ConsoleForm, admin_url, badge
from pinkfish.console.site import NavigationEntry


class DomainForm(ConsoleForm):
    name = forms.CharField(label="Domain", max_length=253, help_text="Such as example.com.")

    def clean_name(self) -> str:
        return normalize_domain(self.cleaned_data["name"])


@admin.register(Domain)
class DomainAdmin(ConsoleAdmin):
    route = "domains"
    navigation = NavigationEntry("People", 40, "Single sign-on", "key")
    intro = "People with an address at a verified domain join on their first single sign-on."
    when_empty = "Add your company’s domain. The operator then verifies it."
    may = ("add", "delete")
    form = DomainForm
    list_display = ("name", "status")
    add_fieldsets = ((None, {"fields": ("name",)}),)
    fields = ("status", "next_step")
    delete_warning = "Nobody else can join through this domain. Those who have joined stay members."
    delete_action = staticmethod(remove_domain)

    def status(self, domain: Domain) -> str:
        if domain.verified_at:
            return badge("Verified", "success")
        return badge("Waits for the operator", "warning")

    def next_step(self, domain: Domain) -> str:
        if domain.verified_at:
            return "To fill teams from your identity provider, name its groups on each team."
        command = f"pinkfish domain {domain.name} --organization {domain.organization.slug}"
        return format_html("Ask the operator to run <code>{}</code>", command)

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        obj.pk = claim_domain(request.member, request.member.organization, obj.name).pk

    def response_post_save_add(self, request: MemberRequest, obj: Any) -> HttpResponse:
        return redirect(admin_url(obj))
