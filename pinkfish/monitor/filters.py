"""The Monitor's filter forms, and the gateway calls that a member may see."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.db.models import QuerySet

from accounts.models import Member
from agents.models import Agent
from core.db.paging import Page, limit_to_page, make_page, newest_first
from gateway.models import GATEWAY
from pinkfish.monitor.outcomes import runs_in_doubt
from runs.models import Run, Surface
from tools.models import ToolCall
from triggers.models import Trigger
from workflows.models import Workflow

UNKNOWN = ToolCall.Status.UNKNOWN
# By a filter's name, the lookup that leads from a run to its object.
FROM_RUN = {"agent": "agent", "workflow": "of_workflow__workflow", "trigger": "firing__trigger"}


def gateway_calls(member: Member) -> QuerySet[ToolCall]:
    """Calls made outside any run: an admin sees a summary of everyone's, others their own."""
    whose = {"organization": member.organization_id} if member.is_admin else {"member": member}
    return ToolCall.objects.filter(surface=GATEWAY, **whose).exclude(job__startswith="run.")


def find_gateway_calls(member: Member, cursor: str = "", /, **filters: Any) -> Page[ToolCall]:
    calls = gateway_calls(member).filter(**filters).select_related("member__user")
    summaries = calls.defer("arguments", "wire_result", "summary", "checkpoint")
    return make_page(limit_to_page(newest_first(summaries, cursor)))


class _Filter(forms.Form):
    status = forms.ChoiceField(required=False)
    run_as = forms.EmailField(
        label="Run-as", required=False, widget=forms.EmailInput({"placeholder": "Email address"})
    )
    since = forms.DateField(
        label="From (UTC)", required=False, widget=forms.DateInput({"type": "date"})
    )
    until = forms.DateField(
        label="To (UTC)", required=False, widget=forms.DateInput({"type": "date"})
    )

    run_as_field = "run_as"

    def __init__(self, member: Member, data: Any) -> None:
        super().__init__(data)
        self.member = member

    def lookups(self) -> dict[str, Any]:
        chosen = dict(self.cleaned_data)
        # Whole days in UTC, as times that an index can seek to.
        for name, lookup, at in ("since", "gte", time.min), ("until", "lte", time.max):
            if day := chosen.pop(name):
                chosen[f"created_at__{lookup}"] = datetime.combine(day, at, UTC)
        if email := chosen.pop("run_as"):
            colleagues = Member.objects.filter(organization=self.member.organization_id)
            found = colleagues.filter(user__email=email.lower()).first()
            # Nobody by that address looks the same as somebody with nothing to show.
            chosen |= {self.run_as_field: found} if found else {"pk__isnull": True}
        return {name: value for name, value in chosen.items() if value}


def _by_slug(model: Any) -> forms.ModelChoiceField:
    return forms.ModelChoiceField(
        model.objects.none(), to_field_name="slug", required=False, empty_label="Any"
    )


class RunFilter(_Filter):
    agent = _by_slug(Agent)
    workflow = _by_slug(Workflow)
    trigger = _by_slug(Trigger)
    status = forms.ChoiceField(
        choices=[("", "Any"), *Run.Status.choices, (UNKNOWN.value, UNKNOWN.label)], required=False
    )
    surface = forms.ChoiceField(choices=[("", "Any"), *Surface.choices], required=False)

    field_order = ["agent", "workflow", "trigger", "status", "surface"]

    def __init__(self, member: Member, data: Any) -> None:
        super().__init__(member, data)
        for name in FROM_RUN:
            field: Any = self.fields[name]
            every: Any = Agent.with_coworker if name == "agent" else field.queryset.model.objects
            rows: Any = every.filter(organization=member.organization_id)
            if not member.is_admin:
                rows = rows.to_talk_to(member) if name == "agent" else rows.restrict(member)
            field.queryset = rows.only("slug", "name")

    def lookups(self) -> dict[str, Any]:
        chosen = {FROM_RUN.get(name, name): value for name, value in super().lookups().items()}
        if chosen.get("status") == UNKNOWN:
            del chosen["status"]
            chosen["pk__in"] = runs_in_doubt(self.member.organization_id)
        return chosen


class GatewayFilter(_Filter):
    status = forms.ChoiceField(choices=[("", "Any"), *ToolCall.Status.choices], required=False)

    run_as_field = "member"
