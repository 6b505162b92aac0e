"""The chat and the Monitor as parts of other pages. The page has checked access to the object."""

import json
from datetime import timedelta
from typing import Any

from django import template
from django.db.models import QuerySet
from django.template.context import Context
from django.utils import timezone

from accounts.models import Level, Member
from agents.chat.panel import Panel
from agents.models import Agent
from approvals.cards import render_card
from core.db.fields import storable
from core.db.prepared import prepared
from core.web.markdown import render_markdown
from runs.display.layouts import lay_out_steps
from runs.models import Conversation, Run, Surface
from runs.search import find_runs
from runs.timeline import load_timelines

register = template.Library()
register.filter("markdown", render_markdown)
register.simple_tag(render_card, name="pause_card")


@register.inclusion_tag("chat/embedded.html", takes_context=True)
def chat_panel(context: Context, agent: Agent, preview: bool = False) -> dict[str, Any]:
    member = context["request"].member
    panel = Panel.preview(member, agent) if preview else Panel(member, agent, Surface.CHAT)
    return {"panel": panel, "embedded": True}


@register.inclusion_tag("monitor/agent_tab.html", takes_context=True)
def agent_runs(context: Context, agent: Agent) -> dict[str, Any]:
    return {"agent": agent, "page": find_runs(context["request"].member, agent=agent)}


@register.inclusion_tag("monitor/live_run.html", takes_context=True)
def live_run(context: Context, run: Run) -> dict[str, Any]:
    """A run's facts and timeline, kept up to date. It needs no conversation and no agent."""
    [timeline] = load_timelines([run])
    return {"run": run, "steps": lay_out_steps(timeline, context["request"].member).render_tree()}


@register.filter
def managed_agent_slug(conversation: Conversation) -> str:
    """Empty unless the conversation's member manages its agent."""
    return next((each.slug for each in _managed_agent(conversation, conversation.member)), "")


@prepared
def _managed_agent(conversation: Conversation, member: Member) -> QuerySet[Agent]:
    agents = Agent.objects.restrict(member, Level.MANAGE)
    return agents.filter(pk=conversation.agent_id).only("slug")  # type: ignore[misc]


@register.filter
def as_json(value: Any) -> str:
    return storable(json.dumps(value, indent=2, ensure_ascii=False))


@register.filter
def indented(text: str) -> str:
    """A result that is JSON, laid out like the arguments. Other text stays as it is."""
    try:
        return as_json(json.loads(text)) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


@register.filter
def duration(span: timedelta | None) -> str:
    if span is None:
        return ""
    seconds = max(span.total_seconds(), 0)
    if seconds < 59.95:
        return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


@register.filter
def run_duration(run: Run) -> str:
    """From start to end, or to now, waiting included."""
    return duration((run.finished_at or timezone.now()) - run.created_at)


@register.filter
def has_resumable(runs: list[Run], member: Member) -> bool:
    own = (run for run in runs if run.run_as_id == member.pk and run.surface != Surface.PREVIEW)
    return any(run.program == "workflow" and run.status == Run.Status.FAILED for run in own)
