import json
from collections.abc import Iterable
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from pydantic import TypeAdapter

from accounts.access import Holders, MemberRequest
from accounts.models import Level, Member
from agents.editor import drafts
from agents.editor.base import Editor, Tab
from agents.editor.review import Review, review_agent
from agents.editor.tools_tab import SECTIONS, tool_descriptions, tools_tab_data, visible_choices
from agents.gallery.copies import duplicate_agent
from agents.gallery.tool_names import tools_by_name
from agents.gallery.views import open_copy
from agents.models import Agent, AgentVersion
from agents.skills import hidden_skill_count, skills_of
from core.db.fields import storable
from tools.resources.models import Resource
from tools.skills.models import Skill

Change = drafts.SetField | list[drafts.Select | drafts.Pin]


class AgentEditor(Editor[Agent]):
    model = Agent
    changes = TypeAdapter(Change)
    tabs = (
        Tab("Instructions", "agents:edit", script="agents/output-schema.js"),
        Tab("Tools", "agents:tools", "agents/tools-tab.css", "agents/tools-tab.js"),
        Tab("Resources", "agents:resources", "tools/resources.css", "agents/resource-tab.js"),
        Tab("Tests", "agent_tests:tab", "pinkfish/tests.css", "pinkfish/tests.js"),
        Tab("Triggers", "triggers:agent_tab", "triggers/triggers.css"),
        Tab("Sharing", "access:tab"),
        Tab("Versions", "agents:versions"),
        Tab("Monitor", "agents:monitor"),
    )

    def apply_change(self, member: Member, subject: Agent, change: Change) -> dict[str, Any]:
        if isinstance(change, list):
            drafts.change_tools(member, subject, change)
        else:
            drafts.set_field(member, subject, change)
        return {"choices": visible_choices(member, subject)}

    def version_context(self, member: Member, version: AgentVersion) -> dict[str, Any]:
        named = tools_by_name(member, version.selection)
        return {"tools": named, "unseen": len(version.tools) - len(named)}

    def review(self, member: Member, subject: Agent) -> Review:
        return review_agent(member, subject.published, subject)

    def make_copy(
        self, request: MemberRequest, original: Agent, name: str, owner: Member
    ) -> HttpResponse:
        return open_copy(request, duplicate_agent(request.member, original, name, owner))


agent_editor = AgentEditor()


def _instructions(request: MemberRequest, agent: Agent) -> dict[str, Any]:
    models = list(agent.organization.language_models.all())
    skills = skills_of(request.member, agent)
    return {"models": models, "skills": skills, "output_schema": json.dumps(agent.output_schema)}


def _tools(request: MemberRequest, agent: Agent) -> dict[str, Any]:
    catalog = json.dumps(tools_tab_data(request.member, agent), separators=(",", ":"))
    return {"sections": SECTIONS, "catalog": catalog}


@never_cache
@require_GET
def descriptions(request: MemberRequest, slug: str) -> HttpResponse:
    agent_editor.get_managed(request, slug)
    server = storable(request.GET.get("server", ""))
    return JsonResponse(tool_descriptions(request.member, server))


def _resources(request: MemberRequest, agent: Agent) -> dict[str, Any]:
    member, holders = request.member, Holders(agent.organization)
    runners = holders.of(Agent.objects.filter(pk=agent.pk))[agent.pk]

    def rows(model: type[Resource | Skill], shown: Iterable[Any]) -> list[dict[str, Any]]:
        users = holders.of(model.objects.restrict(member))
        managed = set(model.objects.restrict(member, Level.MANAGE).values_list("pk", flat=True))
        return [
            {
                str(model._meta.model_name): each,
                "may_share": each.pk in managed,
                "left_out": len(runners - users[each.pk]),
            }
            for each in shown
        ]

    usable = Resource.objects.restrict(member)
    attached = {f"resource:{each}" for each in agent.selection.ids("resource")}
    return {
        "rows": rows(Resource, usable),
        "attached": attached,
        "unseen": sorted(attached - {each.key for each in usable}),
        "skills": rows(Skill, skills_of(member, agent)),
        "hidden_skills": hidden_skill_count(member, agent),
    }


instructions = agent_editor.tab_view("agents/tabs/instructions.html", _instructions)
tools = agent_editor.tab_view("agents/tabs/tools.html", _tools)
resources = agent_editor.tab_view("resources/tab.html", _resources)
monitor = agent_editor.tab_view("agents/tabs/monitor.html")
