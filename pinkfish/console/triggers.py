"""Triggers: their state, and an admin's off switch."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet

from accounts.access import MemberRequest
from accounts.models import Member, Organization
from pinkfish.console.base import admin_url, badge
from pinkfish.console.filters import OwnerFilter, SwitchFilter
from pinkfish.console.mixins import OwnedAdmin, SwitchableAdmin
from pinkfish.console.overview import Concern, Item, register_concern
from pinkfish.console.site import NavigationEntry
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

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("agent", "workflow")

    def switch(self, actor: Member, obj: Any, enabled: bool) -> None:
        set_enabled(actor, obj, enabled)

    @admin.display(description="kind", ordering="kind")
    def kind_label(self, trigger: Trigger) -> str:
        return kind_of(trigger).label

    def starts(self, trigger: Trigger) -> str:
        return trigger.target.name

    def verified_by(self, trigger: Trigger) -> str:
        return str(trigger.identity_provider or "Callers are not verified")

    @admin.display(description="state", ordering="state")
    def state_badge(self, trigger: Trigger) -> str:
        return badge(trigger.get_state_display(), TONES.get(trigger.state, ""))


@register_concern
def stopped_triggers(organization: Organization) -> Concern:
    stopped = organization.triggers.filter(state=Trigger.State.STOPPED, enabled=True)
    items = [Item(each.name, each.reason, admin_url(each)) for each in stopped]
    return Concern("Stopped triggers", "Hand each over, or switch it off.", items)
