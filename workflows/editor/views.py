import json
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from pydantic import TypeAdapter

from accounts.access import MemberRequest
from accounts.models import Member
from agents.editor.base import Editor, Tab
from agents.editor.drafts import NOT_UNDERSTOOD, Pin, SetField, set_field
from agents.editor.review import Review
from core.errors import Refused
from runs.search import find_runs
from workflows.editor import drafts, palette
from workflows.editor.report import draft_report, fault_report, require_no_faults
from workflows.editor.review import review_workflow
from workflows.models import Workflow, WorkflowVersion
from workflows.versions import duplicate_workflow

Change = SetField | drafts.SetDefinition | tuple[Pin]


class WorkflowEditor(Editor[Workflow]):
    model = Workflow
    changes = TypeAdapter(Change)
    tabs = (
        Tab("Steps", "workflows:edit", script="workflows/workflow-editor.js"),
        Tab("YAML", "workflows:yaml"),
        Tab("Triggers", "triggers:workflow_tab", "triggers/triggers.css"),
        Tab("Sharing", "workflows:sharing"),
        Tab("Versions", "workflows:versions"),
        Tab("Monitor", "workflows:monitor", "pinkfish/monitor.css"),
    )

    def apply_change(self, member: Member, subject: Workflow, change: Change) -> dict[str, Any]:
        match change:
            case SetField("name" | "description"):
                set_field(member, subject, change)
            case drafts.SetDefinition():
                drafts.set_definition(member, subject, change)
            case [pin]:
                drafts.set_pin(member, subject, pin)
            case _:
                raise Refused(NOT_UNDERSTOOD)
        is_yaml = isinstance(change, drafts.SetDefinition) and change.field == "yaml"
        return (fault_report if is_yaml else draft_report)(member, subject)

    def check_publishable(self, member: Member, subject: Workflow) -> None:
        require_no_faults(member, subject)

    def version_context(self, member: Member, version: WorkflowVersion) -> dict[str, Any]:
        return {"yaml": drafts.as_yaml(version.content)}

    def review(self, member: Member, subject: Workflow) -> Review:
        return review_workflow(member, subject.published, subject)

    def make_copy(
        self, request: MemberRequest, original: Workflow, name: str, owner: Member
    ) -> HttpResponse:
        copy = duplicate_workflow(request.member, original, name, owner)
        messages.success(request, f"This is your own copy, a private draft in {copy.organization}.")
        if original.pins_in_use and not copy.pins:
            text = "Pins were not copied: connections stay in their organization."
            messages.warning(request, text)
        return redirect("workflows:edit", slug=copy.slug)


workflow_editor = WorkflowEditor()


def _steps(request: MemberRequest, workflow: Workflow) -> dict[str, Any]:
    return {
        "content": json.dumps(workflow.content),
        "tools": json.dumps(palette.tools_in_use(request.member, workflow)),
        "report": json.dumps(draft_report(request.member, workflow)),
    }


def _yaml(request: MemberRequest, workflow: Workflow) -> dict[str, Any]:
    report = json.dumps(fault_report(request.member, workflow))
    return {"yaml": drafts.draft_as_yaml(workflow), "report": report}


def _monitor(request: MemberRequest, workflow: Workflow) -> dict[str, Any]:
    before = request.GET.get("before", "")
    return {"page": find_runs(request.member, before, of_workflow__workflow=workflow)}


steps = workflow_editor.tab_view("workflows/tabs/steps.html", _steps)
yaml_tab = workflow_editor.tab_view("workflows/tabs/yaml.html", _yaml)
sharing = workflow_editor.tab_view("agents/editor/sharing.html")
monitor = workflow_editor.tab_view("workflows/tabs/monitor.html", _monitor)


@require_GET
def pick_tool(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_editor.get_managed(request, slug)
    kind, query = request.GET.get("kind", "tool"), request.GET.get("q", "")[:100]
    tools, more = palette.find_tools(request.member, workflow, kind, query)
    context = {"tools": [(each, json.dumps(each)) for each in tools], "more": more}
    template = "workflows/found_tools.html" if "q" in request.GET else "workflows/pick.html"
    return render(request, template, context | {"kind": kind, "query": query})


@never_cache
@require_GET
def key_trees(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_editor.get_managed(request, slug)
    return JsonResponse(palette.last_run_key_trees(request.member, workflow))
