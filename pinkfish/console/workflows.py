"""Workflows in outline. Their steps are for those who manage them."""

from django.contrib import admin

from pinkfish.console.agents import AgentAdmin
from pinkfish.console.site import Place
from workflows.models import Workflow


@admin.register(Workflow)
class WorkflowAdmin(AgentAdmin):
    route = "workflows"
    place = Place("Building blocks", 15, "Workflows", "workflow")
    intro = "A workflow that is switched off starts no run and makes no further call."
    when_empty = "Any member can build one, under Workflows in the top bar."
