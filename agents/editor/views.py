import json
from functools import partial

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from pydantic import TypeAdapter

from accounts.access import MemberRequest
from agents import versions
from agents.editor import drafts
from agents.editor.frame import managed_agent, render_tab, standing
from agents.editor.listing import search_page
from agents.editor.responses import (
    announce_overtaken,
    confirm_or_delete,
    publish_seen,
    read_change,
    version_history,
)
from agents.editor.tools_tab import SECTIONS, shown_choices, tools_tab
from agents.gallery.tool_names import name_tools
from agents.models import Agent
from agents.skills import skills_of
from core.web.stale_saves import StaleEdit

Change = drafts.SetField | list[drafts.Select | drafts.Pin]
CHANGE: TypeAdapter[Change] = TypeAdapter(Change)


@require_GET
def agent_list(request: MemberRequest) -> HttpResponse:
    return render(request, "agents/list.html", search_page(Agent, request))


@require_http_methods(["GET", "POST"])
def new(request: MemberRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "agents/new.html")
    member = request.member
    name = drafts.clean_text("name", request.POST.get("name", ""))
    agent = Agent(organization=member.organization, owner=member, name=name)
    return redirect("agents:edit", slug=versions.create_agent(member, agent).slug)


@require_GET
def instructions(request: MemberRequest, slug: str) -> HttpResponse:
    agent = managed_agent(request, slug)
    context = {
        "models": list(agent.organization.language_models.all()),
        "skills": skills_of(request.member, agent),
    }
    return render_tab(request, agent, "agents/tabs/instructions.html", context)


@require_GET
def tools(request: MemberRequest, slug: str) -> HttpResponse:
    agent = managed_agent(request, slug)
    context = {"sections": SECTIONS, "catalog": json.dumps(tools_tab(request.member, agent))}
    return render_tab(request, agent, "agents/tabs/tools.html", context)


@require_POST
def save(request: MemberRequest, slug: str) -> HttpResponse:
    agent = managed_agent(request, slug)
    change, before = read_change(request, CHANGE), standing(agent)["seen"]
    if isinstance(change, list):
        drafts.change_tools(request.member, agent, change)
    else:
        try:
            drafts.set_field(request.member, agent, change)
        except StaleEdit as error:
            return announce_overtaken(error)
    choices = shown_choices(request.member, agent)
    return JsonResponse({"standing": standing(agent), "before": before, "choices": choices})


@require_POST
def publish(request: MemberRequest, slug: str) -> HttpResponse:
    agent = managed_agent(request, slug)
    return publish_seen(request, agent, partial(versions.publish_agent, request.member, agent))


@require_GET
def history(request: MemberRequest, slug: str) -> HttpResponse:
    agent = managed_agent(request, slug)
    context = version_history(request, agent.versions.all(), versions.what_changed)
    return render_tab(request, agent, "agents/tabs/versions.html", context)


@require_GET
def show_version(request: MemberRequest, slug: str, number: int) -> HttpResponse:
    version = get_object_or_404(managed_agent(request, slug).versions, number=number)
    named = name_tools(request.member, version.selection)
    context = {"version": version, "tools": named, "unseen": len(version.tools) - len(named)}
    return render(request, "agents/version.html", context)


@require_POST
def restore(request: MemberRequest, slug: str, number: int) -> HttpResponse:
    earlier = get_object_or_404(managed_agent(request, slug).versions, number=number)
    action = partial(versions.restore_version, request.member, earlier)
    return publish_seen(request, earlier.agent, action, f"{earlier} was restored. ")


@require_GET
def monitor(request: MemberRequest, slug: str) -> HttpResponse:
    return render_tab(request, managed_agent(request, slug), "agents/tabs/monitor.html", {})


@require_http_methods(["GET", "POST"])
def delete(request: MemberRequest, slug: str) -> HttpResponse:
    return confirm_or_delete(request, managed_agent(request, slug), versions.delete_agent)
