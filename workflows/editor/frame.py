"""The editor's frame: its tabs at the left, Test at the right.

To add a tab, add a line to `TABS` and write a view that ends in `render_tab`.
"""

from typing import Any

from django.http import HttpResponse

from accounts.access import MemberRequest, access
from accounts.models import Level
from agents.editor.frame import Tab, render_in_frame
from workflows.models import Workflow

TABS = (
    Tab("Steps", "workflows:edit", script="workflows/workflow-editor.js"),
    Tab("YAML", "workflows:yaml"),
    Tab("Triggers", "triggers:workflow_tab", "triggers/triggers.css"),
    Tab("Sharing", "workflows:sharing"),
    Tab("Versions", "workflows:versions"),
    Tab("Monitor", "workflows:monitor", "pinkfish/monitor.css"),
)


def managed_workflow(request: MemberRequest, slug: str) -> Workflow:
    return access(Workflow, request.member, Level.MANAGE, slug=slug)


def render_tab(
    request: MemberRequest, workflow: Workflow, template: str, context: dict[str, Any]
) -> HttpResponse:
    return render_in_frame(request, workflow, TABS, template, context)
