"""The agent editor: what it adds to the shared `Editor`, and its own tabs."""

import json
from typing import Any

from django.http import HttpResponse
from django.views.decorators.http import require_GET
from pydantic import TypeAdapter

from accounts.access import Holders, MemberRequest
from accounts.models import Level, Member
from agents.editor import drafts
from agents.editor.base import Editor, Tab
from agents.editor.tools_tab import SECTIONS, tools_tab_data, visible_choices
from agents.gallery.copies import duplicate_agent
from agents.gallery.tool_names import tools_by_name
from agents.gallery.views import open_copy
from agents.models import Agent, AgentVersion
from agents.skills import hidden_skill_count, skills_of
from tools.resources.models import Resource
from tools.skills.models import Skill

Change = drafts.SetField | list[drafts.Select | drafts.Pin]


class AgentEditor(Editor[Agent]):
    model = Agent
    changes = TypeAdapter(Change)
    tabs = (
        Tab("Instructions", "agents:edit"),
        Tab("Tools", "agents:tools", "agents/tools-tab.css", "agents/tools-tab.js"),
        Tab("Resources", "agents:resources", "tools/resources.css", "agents/resource-tab.js"),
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

    def make_copy(
        self, request: MemberRequest, original: Agent, name: str, owner: Member
    ) -> HttpResponse:
        return open_copy(request, duplicate_agent(request.member, original, name, owner))


agent_editor = AgentEditor()


@require_GET
def instructions(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    context = {
        "models": list(agent.organization.language_models.all()),
        "skills": skills_of(request.member, agent),
    }
    return agent_editor.render_tab(request, agent, "agents/tabs/instructions.html", context)


@require_GET
def tools(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    context = {"sections": SECTIONS, "catalog": json.dumps(tools_tab_data(request.member, agent))}
    return agent_editor.render_tab(request, agent, "agents/tabs/tools.html", context)


@require_GET
def resources(request: MemberRequest, slug: str) -> HttpResponse:
    agent, member = agent_editor.get_managed(request, slug), request.member
    usable = Resource.objects.restrict(member)
    managed = set(usable.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    holders = Holders(agent.organization)
    runners = holders.of(Agent.objects.filter(pk=agent.pk))[agent.pk]
    readers = holders.of(usable)
    attached = {f"resource:{each}" for each in agent.selection.ids("resource")}
    rows = [
        {
            "resource": each,
            "is_attached": each.key in attached,
            "may_share": each.pk in managed,
            "left_out": len(runners - readers[each.pk]),
        }
        for each in usable
    ]
    unseen = sorted(attached - {each.key for each in usable})
    users = holders.of(Skill.objects.restrict(member))
    own = set(Skill.objects.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    skills = [
        {"skill": each, "may_share": each.pk in own, "left_out": len(runners - users[each.pk])}
        for each in skills_of(member, agent)
    ]
    context = {"rows": rows, "unseen": unseen, "skills": skills}
    context |= {"hidden_skills": hidden_skill_count(member, agent)}
    return agent_editor.render_tab(request, agent, "resources/tab.html", context)


@require_GET
def monitor(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    return agent_editor.render_tab(request, agent, "agents/tabs/monitor.html", {})
