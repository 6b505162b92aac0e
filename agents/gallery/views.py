from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts.access import MemberRequest, access
from accounts.models import Level
from agents.gallery import copies
from agents.gallery.tool_names import match_tools, template_tools
from agents.models import Agent, AgentTemplate
from core.web.stale_saves import require_unchanged

MAX_MISSING_NAMED = 20


@require_GET
def gallery(request: MemberRequest) -> HttpResponse:
    templates = request.member.organization.agent_templates.select_related("author__user")
    return render(request, "agents/gallery.html", {"templates": templates})


@require_GET
def show_template(request: MemberRequest, pk: UUID) -> HttpResponse:
    template = _get_template(request, pk)
    context = {
        "template": template,
        "missing": match_tools(request.member, template.tools).missing,
        "may_remove": template.removable_by(request.member),
    }
    return render(request, "agents/template.html", context)


@require_POST
def clone(request: MemberRequest, pk: UUID) -> HttpResponse:
    return open_copy(request, copies.clone_template(request.member, _get_template(request, pk)))


@require_POST
def remove(request: MemberRequest, pk: UUID) -> HttpResponse:
    copies.remove_template(request.member, _get_template(request, pk))
    messages.success(request, "The template was removed.")
    return redirect("gallery:list")


@require_http_methods(["GET", "POST"])
def publish(request: MemberRequest, slug: str) -> HttpResponse:
    agent = access(Agent, request.member, Level.MANAGE, slug=slug)
    if request.method == "POST":
        shown = ("name", "description", "instructions", "tools", "output_schema")
        require_unchanged(request.POST, {name: getattr(agent, name) for name in shown})
        copies.publish_template(request.member, agent)
        messages.success(request, f"“{agent}” is in the gallery.")
        return redirect("gallery:list")
    context = {
        "agent": agent,
        "tools": template_tools(request.member, agent),
        "replaces": AgentTemplate.objects.filter(author=request.member, name=agent.name).exists(),
    }
    return render(request, "agents/publish_template.html", context)


def _get_template(request: MemberRequest, pk: UUID) -> AgentTemplate:
    return get_object_or_404(AgentTemplate, pk=pk, organization=request.member.organization_id)


def open_copy(request: MemberRequest, copy: copies.Copy) -> HttpResponse:
    """Redirect to the copy's editor, with a message about what it lacks."""
    agent = copy.agent
    messages.success(request, f"This is your own copy, a private draft in {agent.organization}.")
    if copy.missing:
        named = ", ".join(copy.missing[:MAX_MISSING_NAMED])
        rest = len(copy.missing) - MAX_MISSING_NAMED
        more = f" and {rest} more" if rest > 0 else ""
        messages.warning(request, f"Not found here, so left out: {named}{more}.")
    if copy.dropped_pins:
        messages.warning(
            request, "Pins were not copied, because connections never leave their organization."
        )
    return redirect("agents:tools" if copy.missing else "agents:edit", slug=agent.slug)
