"""Setting budgets, holding turns to them, and warning of them.

A turn starts while what is spent and reserved is below each of its budgets, so a month ends
about one turn over. Whoever changes a budget's figures first locks its row.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from accounts import mail
from accounts.audit import Actor, audit
from accounts.models import Member, Organization
from agents.costs.prices import find_price
from agents.models import Budget, DailyUsage, LanguageModel, Reservation
from agents.models.costs import SUBJECTS, WARNING_PERCENT, this_month
from core.background import send_after_commit
from core.errors import Refused
from core.money import ZERO, to_units
from core.web.links import public_url
from runs.models import Run
from runs.supervisor import RunFailed

MAX_BUDGET_USD = 10_000_000
MAX_BUDGET_TOKENS = 10**16
REVIEW_TASK = "agents.tasks.review_budgets"
# Turns that began before a budget was set do not charge it, so for this long it is counted anew.
RECOUNT_FOR = timedelta(hours=1)

# What a turn uses of a budget, in that budget's unit.
Amount = Callable[[Budget], int]


@transaction.atomic
def set_budget(actor: Actor, subject: Any, amount: Any) -> None:
    """`amount` is tokens for a model and dollars for any other subject. None lifts the budget.

    The caller has checked that the actor is an admin or the operator. Turns wait for this lock,
    so call it last in a transaction, and for several subjects in the order of their ids.
    """
    [kind] = (name for name, model in SUBJECTS.items() if model == subject._meta.model_name)
    most = MAX_BUDGET_TOKENS if kind == "model" else MAX_BUDGET_USD
    if amount is not None and not 0 <= amount <= most:
        raise Refused(f"A budget is from 0 to {most:,}.")
    budget = next(iter(_lock([subject.pk])), None)
    if amount is None:
        if budget:
            audit(actor, "deleted", budget)
            budget.delete()
        return
    limit = amount if kind == "model" else to_units(amount)
    if budget and budget.limit == limit:
        return
    if budget is None:
        fields = {"organization_id": subject.organization_id, kind: subject, "limit": limit}
        budget, _ = Budget.objects.get_or_create(pk=subject.pk, defaults=fields)
        budget.spent = _count_spent(budget)
    budget.limit = limit
    budget.warned = min(budget.warned, budget.level)
    _save(budget)
    audit(actor, "set", budget, amount=f"{amount:,}")


@transaction.atomic
def reserve(ids: Collection[UUID], turn: UUID, run: Run, most: Amount) -> UUID | None:
    """Reserve room in all of these budgets, or return one whose rest other turns have reserved.

    Raises `RunFailed` if one is used up.
    """
    budgets = _lock(ids)
    for budget in budgets:
        if budget.is_used_up:
            raise refusal(run, _describe_used_up(budget), "A monthly budget is used up.")
    held = Reservation.objects.filter(_is_live(), budget__in=ids).values_list("budget")
    reserved = dict(held.annotate(Sum("amount")))
    for budget in budgets:
        if budget.spent + reserved.get(budget.pk, 0) >= budget.limit:
            return budget.pk
    assert run.lease
    Reservation.objects.bulk_create(
        Reservation(turn=turn, budget=each.pk, lease=run.lease, amount=min(most(each), each.limit))
        for each in budgets
    )
    return None


def charge(ids: Collection[UUID], turn: UUID, used: Amount) -> None:
    """Put what a turn used in the place of its reservation. Call it within a transaction."""
    for budget in _lock(ids):
        budget.spent += used(budget)
        budget.largest_turn = max(budget.largest_turn, used(budget))
        _save(budget)
    Reservation.objects.filter(turn=turn).delete()


def refusal(run: Run, message: str, cause: str) -> RunFailed:
    """An outside caller is not told the names of members, teams and models."""
    return RunFailed(cause if run.run_as.is_outside else message, cause)


def models_that_budgets_refuse(organization: Organization) -> list[LanguageModel]:
    """Those without a price, once there is a budget in dollars."""
    if not organization.budgets.filter(model=None).exists():
        return []
    return [each for each in organization.language_models.all() if find_price(each) is None]


def usage_this_month(budget: Budget) -> QuerySet[DailyUsage]:
    rows = DailyUsage.objects.filter(organization=budget.organization_id, day__gte=this_month())
    return rows.filter(charged_to__contains=str(budget.pk))


def clear_dead_reservations() -> None:
    if (dead := Reservation.objects.exclude(_is_live())).exists():
        dead.delete()


def recount_new_budgets() -> None:
    new = Budget.objects.filter(created_at__gt=timezone.now() - RECOUNT_FOR)
    # Checked first without a lock, since nearly always nothing was missed.
    for pk in [each.pk for each in new if _count_spent(each) > each.used]:
        with transaction.atomic():
            for budget in _lock([pk]):
                budget.spent = _count_spent(budget)
                _save(budget)


def mail_warnings() -> None:
    """Tell those who can act, once for each level of a budget and month."""
    if not mail.can_send_mail():
        return
    for budget in Budget.objects.nearly_used().filter(warned__lt=100, limit__gt=0).with_subjects():
        row = Budget.objects.filter(pk=budget.pk, month=budget.month, limit=budget.limit)
        if budget.level <= budget.warned:
            continue
        if not row.filter(warned=budget.warned).update(warned=budget.level):
            continue
        told = [_mail_warning(budget, each) for each in _who_can_act(budget)]
        if not any(told):
            row.filter(warned=budget.level).update(warned=budget.warned)


def _mail_warning(budget: Budget, member: Member) -> bool:
    """False if it is worth trying again."""
    state = "is used up" if budget.is_used_up else f"has reached {WARNING_PERCENT}%"
    subject = f"The {budget.title} {state}"
    context: dict[str, Any] = {"budget": budget, "member": member}
    context["link"] = public_url("monitor:usage")
    try:
        mail.send(member.email, subject, "monitor/budget_warning.txt", news=subject, **context)
    except mail.MailFailed as failure:
        return failure.is_final or failure.maybe_done
    return True


def _who_can_act(budget: Budget) -> Iterable[Member]:
    """Admins can raise it. Its member, or the owner of its agent or trigger, can spend less."""
    spender = budget.member_id or getattr(budget.subject, "owner_id", None)
    members = Member.objects.active().filter(organization=budget.organization_id)
    return members.filter(Q(role=Member.Role.ADMIN) | Q(pk=spender)).by_email()


def _describe_used_up(budget: Budget) -> str:
    if budget.model:
        return f'"{budget.model}" has used its monthly token budget. An admin can raise it.'
    until = " until next month" if budget.limit else ""
    return f"The {budget.title} is used up{until}. An admin can raise it."


def _lock(ids: Collection[UUID]) -> list[Budget]:
    """In one order, so that two turns cannot deadlock, and with the figures of this month."""
    budgets = list(Budget.objects.filter(pk__in=ids).order_by("pk").select_for_update(no_key=True))
    for budget in budgets:
        if budget.month < this_month():
            budget.month, budget.spent, budget.largest_turn, budget.warned = this_month(), 0, 0, 0
    return budgets


def _save(budget: Budget) -> None:
    budget.save(update_fields=["limit", "month", "spent", "largest_turn", "warned"])
    if budget.level > budget.warned and mail.can_send_mail():
        send_after_commit(REVIEW_TASK)


def _count_spent(budget: Budget) -> int:
    if budget.model_id:
        return usage_this_month(budget).aggregate(all=Sum("tokens"))["all"] or 0
    return to_units(usage_this_month(budget).aggregate(all=Sum("cost_usd"))["all"] or ZERO)


def _is_live() -> Q:
    running = Run.objects.filter(status=Run.Status.RUNNING, lease__isnull=False)
    return Q(lease__in=running.values("lease"))
