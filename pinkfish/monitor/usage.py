"""The Usage page and its CSV. Both read the daily sums, and never the runs."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.db.models import Count, Min, Q, QuerySet, Sum
from django.http import FileResponse, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest
from accounts.models import Member, Organization
from agents.models import Agent, Budget, DailyUsage
from agents.models.costs import this_month
from core.money import UNKNOWN, ZERO, format_usd, plain_number
from tools.files.writing.delimited import write_csv

SHOWN_BARS = 10
RECENT_DAYS = (7, 30, 90)
NOT_RECORDED = "Not recorded"

Rows = QuerySet[DailyUsage]


@dataclass
class Bar:
    label: Any = ""
    cost: Decimal = ZERO  # of the requests whose cost is known
    tokens: int = 0
    has_unknown: bool = False
    percent: int = 0  # of the chart's longest

    def add(self, sums: Mapping[str, Any]) -> None:
        self.cost += sums["known_cost"] or ZERO
        self.tokens += sums["all_tokens"] or 0
        self.has_unknown |= bool(sums["unknown"])

    @property
    def shown_cost(self) -> str:
        if self.has_unknown:
            return f"{format_usd(self.cost)} +\xa0unknown" if self.cost else UNKNOWN
        return format_usd(self.cost)


@dataclass(frozen=True)
class Chart:
    name: str
    bars: list[Bar]
    left_out: int


class UsageFilter(forms.Form):
    period = forms.ChoiceField(required=False)
    measure = forms.ChoiceField(
        label="Chart", choices=[("cost", "Cost"), ("tokens", "Tokens")], required=False
    )

    def __init__(self, member: Member, data: Any) -> None:
        super().__init__(data, label_suffix="")
        today = timezone.now().date()
        own = DailyUsage.objects.filter(organization=member.organization_id)
        first = own.aggregate(first=Min("day"))["first"] or today
        self._periods = {"": ("This month", this_month(), today)}
        for days in RECENT_DAYS:
            self._periods[f"{days}d"] = f"Last {days} days", today - timedelta(days - 1), today
        start = this_month()
        while (end := start - timedelta(1)) >= first:
            start = end.replace(day=1)
            self._periods[f"{start:%Y-%m}"] = f"{start:%B %Y}", start, end
        field: Any = self.fields["period"]
        field.choices = [(key, label) for key, (label, *_) in self._periods.items()]

    def days(self) -> tuple[date, date]:
        return self._periods[self.cleaned_data["period"]][1:]


@require_safe
def usage(request: MemberRequest) -> HttpResponse:
    member, form = request.member, UsageFilter(request.member, request.GET)
    if not form.is_valid():
        return render(request, "monitor/usage.html", {"form": form})
    (start, end), measure = form.days(), form.cleaned_data["measure"] or "cost"
    rows = DailyUsage.objects.visible_to(member).filter(day__range=(start, end))
    days = {start + timedelta(n): Bar(start + timedelta(n)) for n in range((end - start).days + 1)}
    total = Bar()
    for sums in _sum_by(rows, "day"):
        days[sums["day"]].add(sums)
        total.add(sums)
    budgets = Budget.objects.visible_to(member)
    context = {
        "form": form,
        "total": total,
        "by_tokens": measure == "tokens",
        "days": list(days.values()),
        "peak": _rank(days.values(), measure)[0],
        "charts": [
            Chart(name, _rank(bars, measure)[:SHOWN_BARS], max(0, len(bars) - SHOWN_BARS))
            for name, bars in _bars_by_subject(member, rows)
        ],
        "budgets": sorted(budgets, key=lambda each: -each.percent),
    }
    return render(request, "monitor/usage.html", context)


@require_safe
def usage_csv(request: MemberRequest) -> HttpResponseBase:
    member, form = request.member, UsageFilter(request.member, request.GET)
    if not form.is_valid():
        return render(request, "monitor/usage.html", {"form": form}, status=400)
    start, end = form.days()
    rows = DailyUsage.objects.visible_to(member).filter(day__range=(start, end))
    write_csv(_csv_rows(member, rows), file := io.BytesIO())
    file.seek(0)
    name = f"usage-{start}-to-{end}.csv"
    return FileResponse(file, as_attachment=True, filename=name, content_type="text/csv")


def _csv_rows(member: Member, rows: Rows) -> Iterator[list[Any]]:
    """A request is in one row, so the columns add up."""
    yield ["day", "member", *["teams"] * member.is_admin, "agent", "model", "tokens", "cost_usd"]
    names = ("member_name", *["teams"] * member.is_admin, "agent_name", "model_name")
    for sums in _sum_by(rows, "day", *names, "is_known"):
        if member.is_admin:
            sums["teams"] = "; ".join(sums["teams"].values())
        cost = plain_number(sums["known_cost"]) if sums["is_known"] else "unknown"
        yield [sums["day"].isoformat(), *(sums[each] for each in names), sums["all_tokens"], cost]


def _sum_by(rows: Rows, *columns: str) -> Iterable[dict[str, Any]]:
    sums = rows.values(*columns).annotate(
        known_cost=Sum("cost_usd", filter=Q(is_known=True)),
        all_tokens=Sum("tokens"),
        unknown=Count("pk", filter=Q(is_known=False)),
    )
    return sums.order_by(*columns)


def _bars_by_subject(member: Member, rows: Rows) -> Iterator[tuple[str, list[Bar]]]:
    for kind, present in _present_names(member.organization).items():
        if kind == "team" and not member.is_admin:
            continue
        bars: dict[str, Bar] = {}
        for sums in _sum_by(rows, *(["teams"] if kind == "team" else [kind, f"{kind}_name"])):
            if kind == "team":
                named = sums["teams"] or {"": "No team"}
            else:
                named = (
                    {str(sums[kind]): sums[f"{kind}_name"]} if sums[kind] else {"": NOT_RECORDED}
                )
            for pk, name in named.items():
                label = present.get(pk, f"{name} (deleted)".strip()) if pk else name
                bars.setdefault(pk, Bar(label)).add(sums)
        yield kind, list(bars.values())


def _present_names(organization: Organization) -> dict[str, dict[str, str]]:
    found: dict[str, QuerySet[Any, Any]] = {
        "team": organization.teams.values_list("pk", "name"),
        "member": organization.members.values_list("pk", "user__email"),
        "agent": Agent.with_coworker.filter(organization=organization).values_list("pk", "name"),
        "model": organization.language_models.values_list("pk", "name"),
    }
    return {kind: {str(pk): name for pk, name in rows} for kind, rows in found.items()}


def _rank(bars: Iterable[Bar], measure: str) -> list[Bar]:
    """The longest first, each with its `percent` set."""
    ranked = sorted(bars, key=lambda each: (getattr(each, measure), each.tokens), reverse=True)
    for bar in ranked:
        if length := getattr(bar, measure):
            bar.percent = max(1, round(length * 100 / getattr(ranked[0], measure)))
    return ranked
