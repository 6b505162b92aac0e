"""Agents and workflows. An admin can switch one off, but not read its instructions or steps."""

from typing import Any

from django.contrib import admin
from django.db import transaction

from accounts.access import MemberRequest
from accounts.audit import Actor, audit
from agents.models import Agent
from pinkfish.console.base import Button, NavigationEntry, column
from pinkfish.console.budgets import budget_button
from pinkfish.console.mixins import OwnedAdmin, OwnerFilter, SwitchableAdmin, SwitchFilter
from workflows.models import Workflow


@transaction.atomic
def set_enabled(actor: Actor, target: Agent | Workflow, enabled: bool) -> None:
    if type(target).objects.filter(pk=target.pk, enabled=not enabled).update(enabled=enabled):
        audit(actor, "switched_on" if enabled else "switched_off", target)


@admin.register(Agent)
class AgentAdmin(OwnedAdmin, SwitchableAdmin):
    route = "agents"
    navigation = NavigationEntry("Building blocks", 10, "Agents", "agent")
    intro = "An agent that is switched off starts no run and makes no further call."
    when_empty = "Any member can build one, under Agents in the top bar."
    list_display = ("name", "owned_by", "version", "switch_state")
    list_filter = (SwitchFilter, OwnerFilter)
    fields = ("description", "owned_by", "version", "switch_state")
    list_select_related = ("owner__user", "published")
    version = column("published", "published", empty="Not yet", sortable=False)
    switch = staticmethod(set_enabled)

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        budget = [budget_button(obj)] if isinstance(obj, Agent) else []
        return budget + super().buttons(request, obj)


@admin.register(Workflow)
class WorkflowAdmin(AgentAdmin):
    route = "workflows"
    navigation = NavigationEntry("Building blocks", 15, "Workflows", "workflow")
    intro = "A workflow that is switched off starts no run and makes no further call."
    when_empty = "Any member can build one, under Workflows in the top bar."
