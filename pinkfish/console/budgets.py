"""Monthly budgets. Only admins set them, so nobody lifts the one that holds them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import get_text_list

from accounts.access import MemberRequest
from accounts.models import Member, Organization
from agents.costs.budgets import (
    MAX_BUDGET_USD,
    models_that_budgets_refuse,
    set_budget,
    usage_this_month,
)
from agents.coworker import coworker_of, store_coworker
from agents.models import Agent, Budget
from agents.models.costs import WARNING_PERCENT
from core.money import plain_number
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    ConsoleForm,
    NavigationEntry,
    admin_url,
    badge,
    member_label,
    two_lines,
)
from pinkfish.console.overview import Concern, Item, register_concern


def budget_button(subject: Model) -> Button:
    if budget := Budget.objects.filter(pk=subject.pk).first():
        return Button("Budget", admin_url(budget))
    return Button("Budget", f"{reverse('admin:agents_budget_add')}?spender={subject.pk}")


def budget_badge(budget: Budget) -> str:
    if budget.is_used_up:
        return badge("Budget used up", "error")
    return badge(f"{budget.percent}% used", "warning") if budget.level else ""


def budget_meter(budget: Budget) -> str:
    meter = '<progress value="{}" max="100" aria-label="Used"></progress>'
    return two_lines(budget.progress, format_html(meter, budget.percent))


class BudgetForm(ConsoleForm):
    spender = forms.ChoiceField(label="For")
    amount = forms.DecimalField(
        label="US dollars a month",
        min_value=0,
        max_value=MAX_BUDGET_USD,
        decimal_places=6,
        help_text="Months are in UTC. What this month has already cost counts too.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance._state.adding:
            del self.fields["spender"]
            self.initial["amount"] = Decimal(plain_number(self.instance.amount))
            return
        organization = self.actor.organization
        agents = Agent.objects.filter(organization=organization).only(
            "organization", "slug", "name"
        )
        groups: dict[str, Iterable[Any]] = {
            "Teams": organization.teams.order_by("name"),
            "Members": organization.members.active().by_email(),
            "Agents": [coworker_of(organization.pk), *agents],
            "Triggers": organization.triggers.only("organization", "name"),
        }
        taken = set(organization.budgets.values_list("pk", flat=True))
        free = {name: [x for x in rows if x.pk not in taken] for name, rows in groups.items()}
        self.spenders = {str(each.pk): each for rows in free.values() for each in rows}
        field: Any = self.fields["spender"]
        field.error_messages["invalid_choice"] = "That one has a budget by now, or is gone."
        field.choices = [("", "Choose one")] + [
            (name, [(x.pk, member_label(x) if isinstance(x, Member) else x.name) for x in rows])
            for name, rows in free.items()
            if rows
        ]


@admin.register(Budget)
class BudgetAdmin(ConsoleAdmin):
    route = "budgets"
    navigation = NavigationEntry("Oversight", 7, "Budgets", "data")
    intro = (
        f"A monthly budget warns at {WARNING_PERCENT}%, and stops new model turns at 100%. "
        "A turn needs room in every budget that it counts against."
    )
    when_empty = "Add one for a team, a member, an agent or a trigger."
    may = ("add", "change", "delete")
    form = BudgetForm
    list_display = ("spender_name", "use", "status")
    readonly_fields = ("use",)
    ordering = ("-spent",)
    delete_warning = "What it held back can then spend without this limit."

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        budgets: Any = super().get_queryset(request)
        # A model's is in tokens, and is set on its own page.
        return budgets.filter(model=None).with_subjects()

    def get_fields(self, request: MemberRequest, obj: Any = None) -> list[str]:
        return ["use", "amount"] if obj else ["spender", "amount"]

    @admin.display(description="for")
    def spender_name(self, budget: Budget) -> str:
        return two_lines(budget.subject, budget.kind.capitalize())

    @admin.display(description="this month")
    def use(self, budget: Budget) -> str:
        return budget_meter(budget)

    def status(self, budget: Budget) -> str:
        return budget_badge(budget) or "–"

    def list_buttons(self, request: MemberRequest) -> list[Button]:
        return [*super().list_buttons(request), Button("Usage", reverse("monitor:usage"))]

    def save_model(self, request: MemberRequest, obj: Budget, form: Any, change: bool) -> None:
        subject = obj.subject if change else form.spenders[form.cleaned_data["spender"]]
        if isinstance(subject, Agent) and subject.is_coworker:
            subject = store_coworker(subject.organization_id)
        set_budget(request.member, subject, form.cleaned_data["amount"])
        obj.pk = subject.pk
        obj.refresh_from_db()

    def response_add(self, request: MemberRequest, obj: Budget, *args: Any) -> HttpResponse:
        messages.success(request, f"Set the {obj.title}.")
        if usage_this_month(obj).filter(is_known=False, cost_usd=0).exists():
            messages.warning(request, "Earlier turns of this month had no price, and do not count.")
        if names := [f"“{each}”" for each in models_that_budgets_refuse(obj.organization)]:
            told = (
                f"It refuses turns on {get_text_list(list(names), 'and')} until you enter a price."
            )
            messages.warning(request, told)
        return redirect(self.list_url)

    @staticmethod
    def delete_action(actor: Member, budget: Budget) -> None:
        set_budget(actor, budget.subject, None)


@register_concern
def nearly_used_budgets(organization: Organization) -> Concern:
    budgets = Budget.objects.filter(organization=organization).nearly_used().with_subjects()
    items = [Item(str(each), each.progress, admin_url(each.model or each)) for each in budgets]
    advice = "At 100%, new model turns are refused until next month."
    return Concern(f"Budgets at {WARNING_PERCENT}% or more", advice, items)


@register_concern
def models_without_price(organization: Organization) -> Concern:
    models = models_that_budgets_refuse(organization)
    items = [Item(str(each), "Its price is unknown", admin_url(each)) for each in models]
    return Concern("Models that budgets cannot count", "Enter a price for each.", items)
