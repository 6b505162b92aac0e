"""What models were used for, day by day, and the monthly budgets that bound it."""

from datetime import date
from typing import Any

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from accounts.models import Level, Member, Organization, Team
from agents.models.agent import Agent
from agents.models.language_model import LanguageModel
from core.db.fields import ExactJSONField, Record
from core.money import DollarsField, format_usd, from_units
from runs.models import RUNNABLES

WARNING_PERCENT = 80
# What can have a budget. Each is a field of `Budget`, and its model's name.
SUBJECTS = {name: name for name in ("team", "member", "agent", "trigger")} | {
    "model": "languagemodel"
}


def this_month() -> date:
    return timezone.now().date().replace(day=1)


class UsageQuerySet(models.QuerySet["DailyUsage"]):
    def visible_to(self, member: Member) -> "UsageQuerySet":
        """That of the runs which `member` may see."""
        rows = self.filter(organization=member.organization_id)
        if member.is_admin:
            return rows
        visible = Q(member=member.pk)
        for model in RUNNABLES.values():
            visible |= Q(root__in=model.objects.restrict(member, Level.MANAGE).values("pk"))
        return rows.filter(visible)


class DailyUsage(models.Model):
    """The sum of a day's requests that agree in all but their counts. It holds no content.

    It has bare ids, and the names of that day, so that it outlasts what it names.
    """

    # A digest of what its requests agree in.
    id = models.UUIDField(primary_key=True)
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    member = models.UUIDField(null=True)
    member_name = models.CharField(max_length=320, blank=True)
    # The member's, as names by id.
    teams = ExactJSONField(default=dict)
    # The agent that took the turn, and the agent or workflow whose run it was.
    agent = models.UUIDField(null=True)
    agent_name = models.CharField(max_length=100, blank=True)
    root = models.UUIDField(null=True)
    model = models.UUIDField()
    model_name = models.CharField(max_length=100)
    # The ids of everything whose budget it counts against.
    charged_to = models.TextField()
    # If not, `cost_usd` is an estimate for budgets alone, and `tokens` may be one.
    is_known = models.BooleanField()
    tokens = models.PositiveBigIntegerField(default=0)
    cost_usd = DollarsField(default=0)

    objects = UsageQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["organization", "day"])]

    def __str__(self) -> str:
        return f"{self.tokens} tokens on {self.day}"


class BudgetQuerySet(models.QuerySet["Budget"]):
    def with_subjects(self) -> "BudgetQuerySet":
        return self.select_related(*SUBJECTS, "member__user")

    def visible_to(self, member: Member) -> "BudgetQuerySet":
        own = Q(member=member) | Q(agent__owner=member) | Q(trigger__owner=member)
        budgets = self.filter(organization=member.organization_id).with_subjects()
        return budgets if member.is_admin else budgets.filter(own)

    def nearly_used(self) -> "BudgetQuerySet":
        budgets = self.alias(past_warning=F("spent") * 100 - F("limit") * WARNING_PERCENT)
        return budgets.filter(Q(month=this_month(), past_warning__gte=0) | Q(limit=0))


class Budget(Record):
    """The most that its subject may use in a month (UTC). It has its subject's id.

    A model's amounts are tokens, and any other's are billionths of a dollar.
    """

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="budgets")
    team = models.OneToOneField(Team, models.CASCADE, null=True, related_name="+")
    member = models.OneToOneField(Member, models.CASCADE, null=True, related_name="+")
    agent = models.OneToOneField(Agent, models.CASCADE, null=True, related_name="+")
    trigger = models.OneToOneField("triggers.Trigger", models.CASCADE, null=True, related_name="+")
    model = models.OneToOneField(LanguageModel, models.CASCADE, null=True)
    limit = models.PositiveBigIntegerField()

    # The next three are of this month.
    month = models.DateField(default=this_month)
    spent = models.PositiveBigIntegerField(default=0)
    largest_turn = models.PositiveBigIntegerField(default=0)
    # The `level` that was last mailed.
    warned = models.PositiveSmallIntegerField(default=0)

    objects = BudgetQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.subject}"

    @property
    def kind(self) -> str:
        return next(name for name in SUBJECTS if getattr(self, f"{name}_id"))

    @property
    def subject(self) -> Any:
        return getattr(self, self.kind)

    @property
    def title(self) -> str:
        return f"monthly {'token ' * bool(self.model_id)}budget of the {self.kind} “{self.subject}”"

    @property
    def amount(self) -> Any:
        """The limit as `set_budget` takes it."""
        return self.limit if self.model_id else from_units(self.limit)

    @property
    def used(self) -> int:
        return self.spent if self.month == this_month() else 0

    @property
    def is_used_up(self) -> bool:
        return self.used >= self.limit

    @property
    def level(self) -> int:
        """0, `WARNING_PERCENT` or 100."""
        return max(each for each in (0, WARNING_PERCENT, 100) if self.percent >= each)

    @property
    def percent(self) -> int:
        return self.used * 100 // self.limit if self.limit else 100

    @property
    def progress(self) -> str:
        if self.model_id:
            return f"{self.used:,} of {self.limit:,} tokens"
        return f"{format_usd(from_units(self.used))} of {format_usd(from_units(self.limit))}"


class Reservation(models.Model):
    """Room in a budget for a turn in flight. It counts only while its run holds `lease`."""

    turn = models.UUIDField(db_index=True)
    budget = models.UUIDField(db_index=True)
    lease = models.UUIDField()
    amount = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"{self.amount} for {self.turn}"
