"""The ways to join: by an invitation's link, or by single sign-on from a domain."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from accounts.access import MemberRequest
from accounts.joining.invitations import invitation_link, invite, mail_invitation, revoke_invitation
from accounts.mail import can_send_mail
from accounts.models.invitations import Domain, Invitation
from accounts.sign_in.domains import claim_domain, normalize_domain, remove_domain
from accounts.sign_in.required_sign_on import is_signed_on, require_single_sign_on
from core.errors import Refused
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    ConsoleForm,
    NavigationEntry,
    admin_url,
    badge,
    column,
    confirmation_page,
    site,
)

STATE_STYLES = {"pending": "warning", "accepted": "success"}


@admin.register(Invitation)
class InvitationAdmin(ConsoleAdmin):
    route = "invitations"
    navigation = NavigationEntry("People", 30, "Invitations", "send")
    intro = "An invitation is a link that works once, for a week."
    when_empty = "Invite a colleague, then copy the link or have it mailed."
    add_label = "Invite someone"
    may = ("add",)
    object_posts = ("mail", "revoke")
    list_display = ("email", "role", "status", "inviter", "expires")
    search_fields = ("email",)
    add_fieldsets = ((None, {"fields": ("email", "role")}),)
    fields = ("role", "status", "inviter", "expires", "mailed")
    change_form_before_template = "console/invitation_link.html"
    list_select_related = ("invited_by__user",)
    expires = column("expires", "expires_at")
    mailed = column("mailed", "mailed_at", empty="No")

    def status(self, invitation: Invitation) -> str:
        return badge(invitation.state.capitalize(), STATE_STYLES.get(invitation.state, ""))

    @admin.display(description="invited by")
    def inviter(self, invitation: Invitation) -> str:
        return invitation.invited_by.email if invitation.invited_by else "The operator"

    def buttons(self, request: MemberRequest, obj: Invitation) -> list[Button]:
        if obj.state != "pending":
            return []
        revoke = Button("Revoke", admin_url(obj, "revoke"), posts=True, style="danger")
        mail = Button("Send by email", admin_url(obj, "mail"), posts=True, style="primary")
        return [revoke, mail] if can_send_mail() else [revoke]

    def render_change_form(
        self, request: MemberRequest, context: dict[str, Any], obj: Any = None, **options: Any
    ) -> HttpResponse:
        if obj and obj.state == "pending":
            context |= {"link": invitation_link(request.member, obj), "can_mail": can_send_mail()}
        return super().render_change_form(request, context, obj, **options)

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        obj.pk = invite(request.member, request.member.organization, obj.email, obj.role).pk

    def response_add(self, request: MemberRequest, obj: Any, *args: Any) -> HttpResponse:
        return redirect(admin_url(obj))

    def mail(self, request: MemberRequest, invitation: Invitation) -> HttpResponse:
        mail_invitation(request.member, invitation)
        messages.success(request, f"Sent to {invitation.email}.")
        return redirect(admin_url(invitation))

    def revoke(self, request: MemberRequest, invitation: Invitation) -> HttpResponse:
        revoke_invitation(request.member, invitation)
        messages.success(request, f"The invitation of {invitation} is {invitation.state}.")
        return redirect(self.list_url)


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

    def list_buttons(self, request: MemberRequest) -> list[Button]:
        is_required = request.member.organization.requires_single_sign_on
        label = "Allow passwords" if is_required else "Require single sign-on"
        return [*super().list_buttons(request), Button(label, reverse("admin:required_sign_on"))]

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


@site.page("domains/required/", "required_sign_on")
def required_sign_on(request: MemberRequest) -> HttpResponse:
    organization, back = request.member.organization, reverse("admin:accounts_domain_changelist")
    if request.method == "POST":
        is_required = request.POST.get("required") != "no"
        if is_required and not is_signed_on(request.session):
            raise Refused("First come in by single sign-on yourself, which shows that it works.")
        require_single_sign_on(request.member, organization, is_required)
        done = "Single sign-on is required." if is_required else "Passwords work again."
        messages.success(request, done)
        return redirect(back)
    if organization.requires_single_sign_on:
        verb, wanted = "Allow passwords", "no"
        effect = (
            "Single sign-on is required now. Afterwards, a password opens the organization too."
        )
    else:
        verb, wanted = "Require single sign-on", "yes"
        effect = (
            "Whoever came in with a password must sign on at once. "
            "Tokens and triggers keep working until you deactivate their member."
        )
    return confirmation_page(request, f"{verb}?", effect, verb, back, hidden=[("required", wanted)])
