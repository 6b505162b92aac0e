"""Previews, names and deletion: what only the chat page does to a conversation."""

from django.db import transaction

from accounts.audit import audit
from accounts.models import Member
from agents.conversations import start_conversation, stop_conversation
from agents.models import Agent
from approvals.models import Pause
from approvals.pauses import erase_content
from core.web.live_updates import notify_pages
from runs.models import Conversation, Event, Surface, Turn
from tools.models import Artifact, ToolCall


def latest_preview(member: Member, agent: Agent) -> Conversation | None:
    return member.conversations.filter(agent=agent, surface=Surface.PREVIEW).first()


@transaction.atomic
def restart_preview(member: Member, agent: Agent) -> None:
    """The empty conversation is stored, so that a reload does not bring the old one back."""
    latest = latest_preview(member, agent)
    if latest and latest.title:
        stop_conversation(latest)
        start_conversation(member, agent, Surface.PREVIEW)


def rename_conversation(conversation: Conversation, title: str) -> None:
    """It keeps its place in the list, which is that of its last message."""
    Conversation.objects.filter(pk=conversation.pk).update(title=" ".join(title.split()))


@transaction.atomic
def delete_conversation(conversation: Conversation) -> None:
    # Its title is content, which the audit log's readers may not see.
    member, pk = conversation.member, str(conversation.pk)
    erase_conversation(conversation)
    audit(member, "deleted_conversation", member, conversation=pk)


@transaction.atomic
def erase_conversation(conversation: Conversation) -> None:
    """Erase its content. Its runs' times, statuses and tool names stay, as do decisions."""
    stop_conversation(conversation)
    runs = conversation.runs.all()
    jobs = [run.job for run in runs.only("pk")]
    Artifact.objects.filter(scope=conversation.scope).delete()
    Turn.objects.filter(run__in=runs).delete()
    events = Event.objects.filter(run__in=runs)
    events.filter(kind__in=[Event.Kind.TEXT, Event.Kind.RESTART]).delete()
    for event in events.filter(kind=Event.Kind.STATUS, run__error__gt=""):
        event.data["error"] = ""
        event.save(update_fields=["data"])
    erase_content(Pause.objects.filter(job__in=jobs))
    calls = ToolCall.objects.filter(job__in=jobs)
    calls.filter(problem=ToolCall.Problem.TOOL).update(name="", title="")
    calls.update(arguments={}, wire_result=None, summary="")
    runs.update(input={}, trusted_input=None, output=None, error="")
    notify_pages(conversation.scope)
    conversation.delete()
