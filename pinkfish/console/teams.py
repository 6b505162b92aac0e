from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.utils.text import get_text_list

from accounts.access import MemberRequest
from accounts.audit import SYSTEM
from accounts.change_impact import Breakage, impact_of
from accounts.members import delete_team, save_team, set_team_members
from accounts.models import Member, Team
from accounts.sign_in.domains import set_team_claims
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    ConsoleForm,
    Effect,
    MembersField,
    NavigationEntry,
    column,
)
from pinkfish.console.budgets import budget_button


class TeamForm(ConsoleForm):
    people = MembersField(label="Members")
    groups = forms.CharField(
        label="Groups at the identity provider",
        required=False,
        max_length=10_000,
        widget=forms.Textarea(attrs={"rows": 3}),
        help_text="Optional, one a line. At each single sign-on, a person joins or leaves the team "
        "according to whether they are in one of these.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        team, fields = self.instance, dict[str, Any](self.fields)
        is_new = team._state.adding
        fields["people"].offer(self.actor, [] if is_new else team.members())
        if not is_new:
            self.initial["groups"] = "\n".join(sorted(each.value for each in team.claims.all()))

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        others = self.actor.organization.teams.exclude(pk=self.instance.pk)
        if others.filter(name__iexact=name).exists():
            raise forms.ValidationError("Another team has this name.")
        return name


@admin.register(Team)
class TeamAdmin(ConsoleAdmin):
    route = "teams"
    navigation = NavigationEntry("People", 20, "Teams", "share")
    intro = "What is shared with a team reaches whoever is in it at the time."
    when_empty = "Add one, and members can share with all its people at once."
    may = ("add", "change", "delete")
    form = TeamForm
    fields = ("name", "people", "groups")
    list_display = ("name", "size", "claimed_groups")
    search_fields = ("name",)
    ordering = ("name",)
    delete_action = staticmethod(delete_team)
    size = column("members", "size")

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        teams = super().get_queryset(request)
        return teams.annotate(size=Count("group__user")).prefetch_related("claims")

    @admin.display(description="single sign-on groups")
    def claimed_groups(self, team: Team) -> str:
        return ", ".join(sorted(each.value for each in team.claims.all())) or "–"

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        return [budget_button(obj)]

    def save_model(self, request: MemberRequest, obj: Team, form: Any, change: bool) -> None:
        actor = request.member
        obj.organization = actor.organization
        if "name" in form.changed_data:
            save_team(actor, obj)
        set_team_members(actor, obj, form.cleaned_data["people"])
        set_team_claims(actor, obj, form.cleaned_data["groups"].splitlines())

    def effect_of_saving(self, actor: Member, stored: Team, form: Any) -> Effect | None:
        people = form.cleaned_data["people"]
        unticked = sorted(map(str, set(stored.members()) - set(people)))
        breakages = unticked and impact_of(actor, lambda: set_team_members(SYSTEM, stored, people))
        if not breakages:
            return None
        title = f"Take {get_text_list(list(unticked), 'and')} out of “{stored}”?"
        return title, "They lose what was shared with the team.", breakages

    def effect_of_deleting(self, actor: Member, obj: Team) -> tuple[str, list[Breakage]]:
        breakages = impact_of(actor, lambda: delete_team(SYSTEM, Team.objects.get(pk=obj.pk)))
        return "Its people stay members, but lose what was shared with the team.", breakages
