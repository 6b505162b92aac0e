"""The editor's tabs and actions. All need Manage."""

import json
from functools import partial

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from pydantic import TypeAdapter

from accounts.access import MemberRequest
from accounts.middleware import enter_organization
from agents.editor.drafts import NOT_UNDERSTOOD, Pin, SetField, clean_text, set_field
from agents.editor.frame import standing
from agents.editor.responses import (
    announce_overtaken,
    confirm_or_delete,
    publish_seen,
    read_change,
    version_history,
)
from agents.gallery.owners import chosen_owner, memberships
from core.errors import Refused
from core.web.stale_saves import StaleEdit
from runs.search import find_runs
from workflows import versions
from workflows.editor import drafts, palette
from workflows.editor.frame import managed_workflow, render_tab
from workflows.editor.report import draft_report, require_finished
from workflows.models import Workflow

Change = SetField | drafts.SetDefinition | tuple[Pin]
CHANGE: TypeAdapter[Change] = TypeAdapter(Change)


@require_http_methods(["GET", "POST"])
def new(request: MemberRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "workflows/new.html")
    member = request.member
    name = clean_text("name", request.POST.get("name", ""))
    workflow = Workflow(organization=member.organization, owner=member, name=name)
    return redirect("workflows:edit", slug=versions.create_workflow(member, workflow).slug)


@require_GET
def steps(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    context = {
        "content": json.dumps(workflow.content),
        "tools": json.dumps(palette.tools_in_use(request.member, workflow)),
        "report": json.dumps(draft_report(request.member, workflow)),
    }
    return render_tab(request, workflow, "workflows/tabs/steps.html", context)


@require_GET
def source(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    context = {
        "yaml": drafts.draft_as_yaml(workflow),
        "report": json.dumps(draft_report(request.member, workflow)),
    }
    return render_tab(request, workflow, "workflows/tabs/yaml.html", context)


@require_GET
def pick(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    kind, query = request.GET.get("kind", "tool"), request.GET.get("q", "")[:100]
    tools, more = palette.find_tools(request.member, workflow, kind, query)
    context = {"tools": [(each, json.dumps(each)) for each in tools], "more": more}
    template = "workflows/found_tools.html" if "q" in request.GET else "workflows/pick.html"
    return render(request, template, context | {"kind": kind, "query": query})


@never_cache
@require_GET
def outlines(request: MemberRequest, slug: str) -> HttpResponse:
    return JsonResponse(palette.tested_outlines(request.member, managed_workflow(request, slug)))


@require_POST
def save(request: MemberRequest, slug: str) -> HttpResponse:
    member, workflow = request.member, managed_workflow(request, slug)
    before = standing(workflow)["seen"]
    try:
        match read_change(request, CHANGE):
            case SetField("name" | "description") as change:
                set_field(member, workflow, change)
            case drafts.SetDefinition() as change:
                drafts.set_definition(member, workflow, change)
            case [pin]:
                drafts.set_pin(member, workflow, pin)
            case _:
                raise Refused(NOT_UNDERSTOOD)
    except StaleEdit as error:
        return announce_overtaken(error)
    return JsonResponse(
        {"standing": standing(workflow), "before": before, **draft_report(member, workflow)}
    )


@require_POST
def publish(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    require_finished(request.member, workflow)
    action = partial(versions.publish_workflow, request.member, workflow)
    return publish_seen(request, workflow, action)


@require_GET
def sharing(request: MemberRequest, slug: str) -> HttpResponse:
    return render_tab(request, managed_workflow(request, slug), "workflows/tabs/sharing.html", {})


@require_GET
def history(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    context = version_history(request, workflow.versions.all(), versions.what_changed)
    return render_tab(request, workflow, "workflows/tabs/versions.html", context)


@require_GET
def show_version(request: MemberRequest, slug: str, number: int) -> HttpResponse:
    version = get_object_or_404(managed_workflow(request, slug).versions, number=number)
    context = {"version": version, "yaml": drafts.as_yaml(version.content)}
    return render(request, "workflows/version.html", context)


@require_POST
def restore(request: MemberRequest, slug: str, number: int) -> HttpResponse:
    earlier = get_object_or_404(managed_workflow(request, slug).versions, number=number)
    action = partial(versions.restore_workflow, request.member, earlier)
    return publish_seen(request, earlier.workflow, action, f"{earlier} was restored. ")


@require_GET
def monitor(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    page = find_runs(request.member, request.GET.get("before", ""), of_workflow__workflow=workflow)
    return render_tab(request, workflow, "workflows/tabs/monitor.html", {"page": page})


@require_http_methods(["GET", "POST"])
def duplicate(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = managed_workflow(request, slug)
    if request.method == "GET":
        context = {"original": workflow, "owners": memberships(request.member)}
        return render(request, "workflows/duplicate.html", context)
    name, owner = clean_text("name", request.POST.get("name", "")), chosen_owner(request)
    copy = versions.duplicate_workflow(request.member, workflow, name, owner)
    enter_organization(request, owner.organization_id)
    messages.success(request, f"This is your own copy, a private draft in {copy.organization}.")
    if workflow.pins_in_use and not copy.pins:
        messages.warning(request, "Pins were left behind: connections stay in their organization.")
    return redirect("workflows:edit", slug=copy.slug)


@require_http_methods(["GET", "POST"])
def delete(request: MemberRequest, slug: str) -> HttpResponse:
    return confirm_or_delete(request, managed_workflow(request, slug), versions.delete_workflow)
