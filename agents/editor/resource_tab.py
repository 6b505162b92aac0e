"""The tab saves through the draft's one endpoint, as the Tools tab does."""

from django.http import HttpResponse
from django.views.decorators.http import require_GET

from accounts.access import Holders, MemberRequest
from accounts.models import Level
from agents.editor.frame import managed_agent, render_tab
from agents.models import Agent
from agents.skills import hidden_skill_count, skills_of
from tools.resources.models import Resource
from tools.skills.models import Skill


@require_GET
def tab(request: MemberRequest, slug: str) -> HttpResponse:
    agent, member = managed_agent(request, slug), request.member
    resources = Resource.objects.restrict(member)
    managed = set(resources.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    holders = Holders(agent.organization)
    runners = holders.of(Agent.objects.filter(pk=agent.pk))[agent.pk]
    readers = holders.of(resources)
    attached = {f"resource:{each}" for each in agent.selection.ids("resource")}
    rows = [
        {
            "resource": each,
            "is_attached": each.key in attached,
            "may_share": each.pk in managed,
            "left_out": len(runners - readers[each.pk]),
        }
        for each in resources
    ]
    unseen = sorted(attached - {each.key for each in resources})
    users = holders.of(Skill.objects.restrict(member))
    own = set(Skill.objects.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    skills = [
        {"skill": each, "may_share": each.pk in own, "left_out": len(runners - users[each.pk])}
        for each in skills_of(member, agent)
    ]
    context = {"rows": rows, "unseen": unseen, "skills": skills}
    context |= {"hidden_skills": hidden_skill_count(member, agent)}
    return render_tab(request, agent, "resources/tab.html", context)
