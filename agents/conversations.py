"""Talking to an agent. Every surface starts its runs here."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from accounts.models import Level, Member
from agents.coworker import store_coworker
from agents.loop.turns import MODEL_DELETED, language_model_of
from agents.machine_edits import require_accepted
from agents.models import Agent, AgentVersion
from agents.versions import snapshot_draft
from connections.models import Connection
from core.db.fields import storable
from core.db.prepared import prepared, update_row
from core.errors import Refused
from core.web.uploads import File
from runs.lifecycle import NEW_MESSAGE, cancel_run, submit_run
from runs.models import Conversation, Run, Surface
from tools.artifacts import find_artifacts, saving_files
from tools.models import Artifact

MAX_MESSAGE_LENGTH = 100_000
MAX_QUEUED_MESSAGES = 20
MAX_ATTACHMENTS = 10

REPLACED = "The person replaced this attempt with another."


def start_conversation(
    member: Member, agent: Agent, surface: str, participant: str = ""
) -> Conversation:
    if agent.is_coworker and agent._state.adding:
        agent = store_coworker(agent.organization_id)
    return Conversation.objects.create(
        member=member, agent=agent, surface=surface, participant=participant
    )


@transaction.atomic
def send_message(
    conversation: Conversation,
    text: str,
    attachments: Sequence[Artifact] = (),
    version: AgentVersion | None = None,
    **run_fields: Any,
) -> Run:
    """Queue a run after those in progress, and cancel any that waits. Raises `Refused`.

    Without a `chosen_model` among the fields, it has that of the run before it.
    """
    if not (text.strip() or attachments):
        raise Refused("Write a message first.")
    if len(text) > MAX_MESSAGE_LENGTH:
        raise Refused(f"A message may have at most {MAX_MESSAGE_LENGTH:,} characters.")
    unfinished = _lock_unfinished(conversation)
    stored = next(iter(_lock_conversation(conversation)), None)
    if stored is None:
        raise Refused("This conversation was deleted.")
    agent, current = _version_to_run(conversation)
    if len(unfinished) >= MAX_QUEUED_MESSAGES:
        raise Refused("Too many messages are waiting for an answer. Wait, or press Stop.")
    for run in unfinished:
        if run.status == Run.Status.WAITING:
            cancel_run(run, NEW_MESSAGE)
    latest = next(iter(_latest_run(conversation)), None)
    if chosen := run_fields.setdefault("chosen_model", latest and latest.chosen_model):
        _check_chosen_model(conversation.member, version or current, chosen)
    files = [{"id": str(each.pk), "name": each.name} for each in attachments]
    conversation.title = stored.title or _title_for(text, files)
    update_row(conversation, ("title", "updated_at"))
    return submit_run(
        Run(
            organization_id=agent.organization_id,
            run_as=conversation.member,
            surface=conversation.surface,
            title=agent.name,
            agent=agent,
            version=version or current,
            conversation=conversation,
            position=latest.position + 1 if latest else 1,
            input={"message": text, "attachments": files},
            **{"started_by": conversation.member.email} | run_fields,
        )
    )


def _title_for(text: str, files: Sequence[Mapping[str, str]]) -> str:
    first_words = storable(" ".join(text.lstrip()[:300].split())) or files[0]["name"]
    return Truncator(first_words).chars(80)[:100]


def _check_chosen_model(member: Member, version: AgentVersion, chosen: UUID) -> None:
    # A builder may have fixed a model so that what the agent reads goes to no other.
    if version.model_id not in (None, chosen):
        raise Refused("This agent's builder has chosen its model. Reload the page to see which.")
    if language_model_of(version, member, chosen) is None:
        raise Refused(MODEL_DELETED)


@transaction.atomic
def send_again(
    conversation: Conversation,
    position: int,
    text: str | None = None,
    last_seen: int | None = None,
    **run_fields: Any,
) -> Run:
    """Replace the run at `position` and all after it by a new one, with the same attachments.

    Without `text`, the message stays too. Replaced runs are stopped and stay on record. Raises
    `Refused`, as when there are runs after `last_seen`, which by default is `position`.
    """
    unfinished = _lock_unfinished(conversation)
    stored = next(iter(_lock_conversation(conversation)), None)
    runs = conversation.runs.current()
    old = runs.filter(position=position).first()
    if stored is None or old is None:
        raise Refused("This message has already been replaced.")
    if runs.filter(position__gt=max(position, last_seen or 0)).exists():
        raise Refused("The conversation has gone on meanwhile. Read on first.")
    said, files = old.input["message"], old.input["attachments"]
    found = find_artifacts(conversation.member, conversation.scope, [each["id"] for each in files])
    if lost := [each["name"] for each in files if each["id"] not in found]:
        raise Refused(f'"{lost[0]}" is no longer stored. Attach it to a new message.')
    # The newest first, so that ending one starts no other.
    for run in reversed(unfinished):
        if run.position >= position:
            cancel_run(run, REPLACED)
    runs.filter(position__gte=position).update(replaced_at=timezone.now())
    last_kept = runs.aggregate(last=Max("position", default=0))["last"]
    # A title that was made from this message follows it.
    is_named = last_kept or stored.title != _title_for(said, files)
    Conversation.objects.filter(pk=conversation.pk).update(
        has_replaced_runs=True, title=stored.title if is_named else ""
    )
    return send_message(
        conversation,
        said if text is None else text,
        [found[each["id"]] for each in files],
        replaces_from=last_kept + 1,
        trusted_input=old.trusted_input,
        **run_fields,
    )


def check_attachments(files: Sequence[File]) -> None:
    if len(files) > MAX_ATTACHMENTS:
        raise Refused(f"A message may have at most {MAX_ATTACHMENTS} files.")


def send_with_files(
    conversation: Conversation, text: str, files: Sequence[File], **run_fields: Any
) -> Run:
    """Files are stored outside the message's transaction, and removed if it is refused."""
    check_attachments(files)
    with saving_files(conversation.member, conversation.scope, files) as attachments:
        return send_message(conversation, text, attachments, **run_fields)


def start_with_files(
    member: Member, agent: Agent, surface: str, text: str, files: Sequence[File]
) -> Run:
    """`send_with_files` in a new conversation, of which a refusal leaves nothing."""
    begun = start_conversation(member, agent, surface)
    try:
        return send_with_files(begun, text, files)
    except Refused:
        begun.delete()
        raise


@prepared
def _lock_unfinished(conversation: Conversation) -> QuerySet[Run]:
    runs = Run.objects.unfinished().filter(conversation=conversation.pk)
    return runs.select_for_update().order_by("position")


@prepared
def _lock_conversation(conversation: Conversation) -> QuerySet[Conversation]:
    return Conversation.objects.filter(pk=conversation.pk).select_for_update().only("title")


@prepared
def _latest_run(conversation: Conversation) -> QuerySet[Run]:
    runs = Run.objects.filter(conversation=conversation.pk)
    return runs.order_by("-position").only("position", "chosen_model")[:1]


@prepared
def _agent_of(conversation: Conversation, member: Member, level: Level) -> QuerySet[Agent]:
    agents = Agent.with_coworker.to_talk_to(member, level)
    return agents.filter(pk=conversation.agent_id).select_related("published")  # type: ignore[misc]


def _version_to_run(conversation: Conversation) -> tuple[Agent, AgentVersion]:
    is_preview = conversation.surface in (Surface.PREVIEW, Surface.TEST)
    level = Level.MANAGE if is_preview else Level.RUN
    agent = next(iter(_agent_of(conversation, conversation.member, level)), None)
    if agent is None:
        raise Refused("This agent is no longer available to you.")
    if not agent.enabled:
        raise Refused(agent.off_notice)
    if conversation.surface == Surface.PREVIEW:
        require_accepted(conversation.member, agent)
    if is_preview:
        return agent, snapshot_draft(conversation.member, agent)
    if agent.published is None:
        raise Refused("This agent has not been published yet.")
    return agent, agent.published


@transaction.atomic
def stop_conversation(conversation: Conversation) -> None:
    for run in conversation.runs.unfinished().order_by("position"):
        cancel_run(run)


@transaction.atomic
def pick_connection(conversation: Conversation, connection: Connection) -> None:
    """Use this connection in this conversation, whatever is pinned."""
    if not connection.allows(conversation.member):
        raise Refused("That connection is not available to you.")
    conversation.refresh_from_db(from_queryset=Conversation.objects.select_for_update())
    conversation.picks = conversation.picks | {str(connection.server_id): str(connection.pk)}
    conversation.save(update_fields=["picks"])
