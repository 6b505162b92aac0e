"""Guided runs, and the editor's Test pane."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from accounts.access import MemberRequest, access
from runs.models import Surface
from workflows.editor.report import require_no_faults
from workflows.editor.views import workflow_editor
from workflows.models import Workflow, WorkflowVersion
from workflows.run_form import RunForm
from workflows.starting import published_version
from workflows.validation import find_faults
from workflows.versions import version_to_test


@never_cache
@require_http_methods(["GET", "POST"])
def run(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = access(Workflow, request.member, slug=slug)
    data = request.POST if request.method == "POST" else None
    form = RunForm(request.member, published_version(workflow), data)
    if started := form.start(Surface.WORKFLOW):
        return redirect("monitor:run", pk=started.pk)
    return render(request, "workflows/run.html", {"workflow": workflow, "form": form})


@require_POST
def test_fields(request: MemberRequest, slug: str) -> HttpResponse:
    """The Test form for the draft as it is now. What was typed into it stays."""
    workflow = workflow_editor.get_managed(request, slug)
    faults = find_faults(workflow.parsed, workflow.bindings)
    if any(fault.place[0] == "inputs" for fault in faults):
        return HttpResponse(status=204)
    draft = WorkflowVersion(workflow=workflow, **workflow.definition())
    form = RunForm(request.member, draft, request.POST)
    if form.signature == request.POST.get("signature"):
        return HttpResponse(status=204)
    form.keep_only_typed()
    return render(request, "workflows/run_fields.html", {"form": form})


@require_POST
def test(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_editor.get_managed(request, slug)
    require_no_faults(request.member, workflow)
    version = version_to_test(request.member, workflow)
    form = RunForm(request.member, version, request.POST)
    started = form.start(Surface.PREVIEW)
    return render(request, "workflows/tested.html", {"form": form, "run": started})
