from collections.abc import Iterator
from typing import Annotated, Literal, Self

from django.core.validators import validate_email

from accounts.audit import OPERATOR
from accounts.members import add_member, change_member, set_team_members
from accounts.models import Member, Team
from core.errors import Refused
from pinkfish.workspace.entries import AnyCase, Budgeted, Email, Entry, NamedEntry, WorkspaceContext


class MemberEntry(Budgeted, Entry):
    email: Email
    role: Annotated[Literal["admin", "member"], AnyCase] = "member"
    # Left out, it changes nothing: a file that still names a leaver does not let them back in.
    active: bool | None = None

    @property
    def identity(self) -> str:
        return self.email

    def declare(self, context: WorkspaceContext) -> None:
        with context.at("email"):
            validate_email(self.email)
        member = context.rows(Member).filter(user__email=self.email).first()
        member = member or add_member(OPERATOR, context.organization, self.email, self.role)
        is_active = member.is_active if self.active is None else self.active
        change_member(OPERATOR, member, role=self.role, is_active=is_active)
        self.store_budget(context, member)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for member in context.rows(Member).select_related("user").order_by("user__email"):
            active = None if member.is_active else False
            fields = {"email": member.email, "role": member.role, "active": active}
            yield cls.model_validate(
                fields | {"monthly_budget_usd": context.budgets.get(member.pk)}
            )


class TeamEntry(Budgeted, NamedEntry):
    members: list[Email] = []

    def declare(self, context: WorkspaceContext) -> None:
        if self.slug == "organization":
            raise Refused("In a share, “organization” means everyone, so no team can be named so.")
        team = context.upsert(Team, self.slug, name=self.display_name)
        members = [
            context.find_member(each, "members", index) for index, each in enumerate(self.members)
        ]
        set_team_members(OPERATOR, team, members)
        self.store_budget(context, team)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for team in context.rows(Team).order_by("slug"):
            emails = sorted(team.members().values_list("user__email", flat=True))
            budget = context.budgets.get(team.pk)
            yield cls(slug=team.slug, name=team.name, members=emails, monthly_budget_usd=budget)
