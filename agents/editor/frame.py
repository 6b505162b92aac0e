"""The editor's frame: its tabs at the left, Preview at the right.

To add a tab, add a line to `TABS` and write a view that ends in `render_tab`.
"""

from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from accounts.access import MemberRequest, access
from accounts.models import Level
from agents.models import Agent
from core.web.stale_saves import fingerprint
from workflows.targets import Target


@dataclass(frozen=True)
class Tab:
    label: str
    url_name: str  # takes the agent's `slug`
    # Static files that the frame loads, since a tab arrives without a <head>.
    style: str = ""
    script: str = ""


TABS = (
    Tab("Instructions", "agents:edit"),
    Tab("Tools", "agents:tools", "agents/tools-tab.css", "agents/tools-tab.js"),
    Tab("Resources", "agents:resources", "tools/resources.css", "agents/resource-tab.js"),
    Tab("Triggers", "triggers:agent_tab", "triggers/triggers.css"),
    Tab("Sharing", "access:tab"),
    Tab("Versions", "agents:versions"),
    Tab("Monitor", "agents:monitor"),
)


def managed_agent(request: MemberRequest, slug: str) -> Agent:
    return access(Agent, request.member, Level.MANAGE, slug=slug)


def render_tab(
    request: MemberRequest, agent: Agent, template: str, context: dict[str, Any]
) -> HttpResponse:
    return render_in_frame(request, agent, TABS, template, context)


def render_in_frame(
    request: MemberRequest,
    target: Target,
    tabs: tuple[Tab, ...],
    template: str,
    context: dict[str, Any],
) -> HttpResponse:
    """The fragment `template`: alone when htmx asks for it, so that Preview or Test stays."""
    kind = str(target._meta.model_name)
    frame = {kind: target, "tabs": tabs, "tab_template": template, "standing": standing(target)}
    response = render(
        request, template if request.htmx else f"{kind}s/editor.html", frame | context
    )
    add_never_cache_headers(response)
    return response


def standing(target: Target) -> dict[str, Any]:
    """What the frame's heading says about it."""
    if target.published is None:
        label = "Not published"
    elif target.has_unpublished_changes:
        label = "Unpublished changes"
    else:
        label = f"Version {target.published.number} is live"
    return {
        "name": target.name,
        "label": label,
        "unpublished": target.has_unpublished_changes,
        "seen": fingerprint(draft_parts(target)),
    }


def draft_parts(target: Target) -> dict[str, Any]:
    """What Publish would make live, by the names that the editor has for it."""
    names = {"model_id": "model", "content": "steps", "bindings": "tools"}
    return {names.get(name, name): value for name, value in target.definition().items()}
