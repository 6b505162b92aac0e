from typing import Any

from django.contrib import admin

from accounts.access import MemberRequest
from accounts.models import Organization
from pinkfish.console.base import Button, NavigationEntry, admin_url, badge, column
from pinkfish.console.budgets import budget_button
from pinkfish.console.mixins import OwnedAdmin, OwnerFilter, SwitchableAdmin, SwitchFilter
from pinkfish.console.overview import Concern, Item, register_concern
from triggers.kinds import kind_of
from triggers.lifecycle.actions import set_enabled
from triggers.models import Trigger

TONES = {"on": "success", "paused": "warning", "stopped": "error"}


@admin.register(Trigger)
class TriggerAdmin(OwnedAdmin, SwitchableAdmin):
    route = "triggers"
    navigation = NavigationEntry("Building blocks", 25, "Triggers", "clock")
    intro = "Each runs with its owner’s connections. One that you switch off starts no run."
    when_empty = "Any member can add one, under Triggers in the top bar."
    list_display = ("name", "kind_label", "starts", "owned_by", "state_badge", "switch_state")
    list_filter = (SwitchFilter, OwnerFilter)
    fields = (
        "kind_label",
        "starts",
        "owned_by",
        "state_badge",
        "reason",
        "verified_by",
        "switch_state",
    )
    list_select_related = ("owner__user", "agent", "workflow")
    starts = column("starts", "target__name", sortable=False)
    verified_by = column("verified by", "identity_provider", empty="Callers are not verified")
    switch = staticmethod(set_enabled)

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        return [budget_button(obj), *super().buttons(request, obj)]

    @admin.display(description="kind", ordering="kind")
    def kind_label(self, trigger: Trigger) -> str:
        return kind_of(trigger).label

    @admin.display(description="state", ordering="state")
    def state_badge(self, trigger: Trigger) -> str:
        return badge(trigger.get_state_display(), TONES.get(trigger.state, ""))


@register_concern
def stopped_triggers(organization: Organization) -> Concern:
    stopped = organization.triggers.filter(state=Trigger.State.STOPPED, enabled=True)
    items = [Item(each.name, each.reason, admin_url(each)) for each in stopped]
    return Concern("Stopped triggers", "Hand each over, or switch it off.", items)
