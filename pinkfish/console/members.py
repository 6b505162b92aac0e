"""Members: their role, their deactivation and what it stops, and handing over their work."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from accounts.access import MemberRequest
from accounts.change_impact import Breakage, impact_of_deactivating
from accounts.hand_over import hand_over, transferable_objects
from accounts.joining.invitations import invite
from accounts.members import change_member
from accounts.models import Member, Team
from accounts.sign_in.email_ownership import users_with_sign_in
from core.errors import Refused
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    Effect,
    FixedChoiceFilter,
    NavigationEntry,
    admin_url,
    badge,
    column,
    confirmation_page,
    member_label,
    two_lines,
)
from pinkfish.console.budgets import budget_button
from tools.models import Approval, EmbeddedToolSetting, ServerTool
from triggers.lifecycle.actions import with_key_made_by


class StatusFilter(FixedChoiceFilter):
    title = parameter_name = "status"
    options = {
        "active": ("Active", Q(is_active=True, can_sign_in=True)),
        "waiting": ("Cannot sign in yet", Q(is_active=True, can_sign_in=False)),
        "deactivated": ("Deactivated", Q(is_active=False)),
    }


class HandOverForm(forms.Form):
    chosen = forms.MultipleChoiceField(label="What", widget=forms.CheckboxSelectMultiple)
    new_owner = forms.ChoiceField()

    def __init__(self, member: Member, data: Any) -> None:
        self.left = {str(each.pk): each for each in transferable_objects(member)}
        members = member.organization.members.active().by_email()
        self.members = {str(each.pk): each for each in members}
        super().__init__(data, initial={"chosen": list(self.left)})
        fields: dict[str, Any] = self.fields
        fields["chosen"].choices = [
            (pk, f"{each} ({each._meta.verbose_name})") for pk, each in self.left.items()
        ]
        fields["new_owner"].choices = [("", "Choose a member")] + [
            (pk, member_label(each)) for pk, each in self.members.items()
        ]


@admin.register(Member)
class MemberAdmin(ConsoleAdmin):
    route = "members"
    navigation = NavigationEntry("People", 10, "Members", "person")
    intro = "Each person manages their own email address, password and second factor."
    may = ("change",)
    object_pages = ("deactivate", "hand_over")
    object_posts = ("activate", "invite")
    list_display = ("person", "role", "team_names", "status")
    list_filter = ("role", StatusFilter)
    search_fields = ("user__email", "user__name")
    ordering = ("user__email",)
    fields = ("address", "status", "team_names", "role")
    readonly_fields = ("address", "status", "team_names")
    address = column("email", "user__email")

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        teams = Team.objects.filter(organization=request.member.organization_id)
        return (
            super()
            .get_queryset(request)
            .select_related("user")
            .annotate(can_sign_in=Exists(users_with_sign_in().filter(pk=OuterRef("user"))))
            .prefetch_related(Prefetch("user__groups__team", teams, to_attr="own_team"))
        )

    @admin.display(description="member", ordering="user__email")
    def person(self, member: Member) -> str:
        return two_lines(member.user.name, member.email) if member.user.name else member.email

    @admin.display(description="teams")
    def team_names(self, member: Any) -> str:
        teams = (group.own_team for group in member.user.groups.all())
        return ", ".join(sorted(team.name for team in teams if team)) or "–"

    def status(self, member: Any) -> str:
        if not member.is_active:
            return badge("Deactivated")
        if not member.can_sign_in:
            return badge("Cannot sign in yet", "warning")
        return badge("Active", "success")

    def list_buttons(self, request: MemberRequest) -> list[Button]:
        return [Button("Invite someone", reverse("admin:accounts_invitation_add"), style="primary")]

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        if not obj.is_active:
            activate = Button("Activate", admin_url(obj, "activate"), posts=True)
            hand = Button("Hand over", admin_url(obj, "hand_over"), style="primary")
            return [activate, hand] if transferable_objects(obj) else [activate]
        buttons = [
            Button("What they can use", f"{reverse('admin:sharing')}?member={obj.pk}"),
            Button("Tokens", f"{reverse('admin:accounts_token_changelist')}?member={obj.pk}"),
            budget_button(obj),
            Button("Deactivate", admin_url(obj, "deactivate"), style="danger"),
        ]
        if not obj.can_sign_in:
            buttons.append(Button("Invite", admin_url(obj, "invite"), posts=True, style="primary"))
        return buttons

    def effect_of_saving(self, actor: Member, stored: Member, form: Any) -> Effect | None:
        if form.instance.is_admin or not (breakages := open_invitations(stored)):
            return None
        return f"Make {stored} a member?", "Their open invitations will stop working.", breakages

    def save_model(self, request: MemberRequest, obj: Member, form: Any, change: bool) -> None:
        change_member(request.member, obj, role=obj.role, is_active=obj.is_active)

    def response_change(self, request: MemberRequest, obj: Member) -> HttpResponse:
        response = super().response_change(request, obj)
        return redirect("/") if obj == request.member and not obj.is_admin else response

    def deactivate(self, request: MemberRequest, member: Member) -> HttpResponse:
        if request.method != "POST":
            return confirmation_page(
                request,
                f"Deactivate {member}?",
                "Their sessions, tokens and keys end for good, their triggers stop, their waiting "
                "calls are cancelled and their connections’ credentials are erased. What they own "
                "stays, and you can activate them again.",
                "Deactivate",
                admin_url(member),
                breakages=[
                    *impact_of_deactivating(request.member, member),
                    *keys_of_colleagues(member),
                    *tools_without_approver(member),
                    *open_invitations(member),
                ],
            )
        change_member(request.member, member, role=member.role, is_active=False)
        messages.success(request, f"Deactivated {member}.")
        if member == request.member:
            return redirect("/")
        return redirect(
            admin_url(member, "hand_over" if transferable_objects(member) else "change")
        )

    def activate(self, request: MemberRequest, member: Member) -> HttpResponse:
        change_member(request.member, member, role=member.role, is_active=True)
        messages.success(request, f"Activated {member}.")
        return redirect(admin_url(member))

    def invite(self, request: MemberRequest, member: Member) -> HttpResponse:
        return redirect(admin_url(invite(request.member, member.organization, member.email)))

    def hand_over(self, request: MemberRequest, member: Member) -> HttpResponse:
        form = HandOverForm(member, request.POST if request.method == "POST" else None)
        if member.is_active or not form.left:
            raise Refused("There is something to hand over only when its owner is deactivated.")
        if not form.is_valid():
            return confirmation_page(
                request,
                f"Hand over from {member}",
                "The new owner gets Manage, and existing shares stay. Connections are never "
                "handed over, so pins to this member’s accounts stay broken until changed.",
                "Hand over",
                admin_url(member),
                form=form,
            )
        new_owner = form.members[form.cleaned_data["new_owner"]]
        with transaction.atomic():
            for pk in form.cleaned_data["chosen"]:
                hand_over(request.member, form.left[pk], new_owner)
        messages.success(request, f"Handed over to {new_owner}.")
        return redirect(admin_url(member))


def open_invitations(admin: Member) -> list[Breakage]:
    return [
        Breakage("invitation", each.email, why=f"{admin} sent it")
        for each in admin.organization.invitations.open().filter(invited_by=admin)
    ]


def tools_without_approver(member: Member) -> list[Breakage]:
    organization = member.organization
    others = organization.members.active().exclude(pk=member.pk)
    settings: list[QuerySet] = [
        ServerTool.objects.filter(server__organization=organization, listed=True),
        EmbeddedToolSetting.objects.filter(organization=organization),
    ]
    return [
        Breakage("tool", str(tool), why=f"{member} is its only approver. Name another first")
        for tools in settings
        for tool in tools.filter(enabled=True, approvers=member)
        .exclude(approval=Approval.NONE)
        .exclude(approvers__in=others)
    ]


def keys_of_colleagues(member: Member) -> list[Breakage]:
    return [
        Breakage("trigger", each.name, why=f"{member} made its key, which will be revoked")
        for each in with_key_made_by(member)
    ]
