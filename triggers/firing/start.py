"""Firing a trigger. Every kind starts its runs here, and nowhere else."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings
from django.db import transaction

from accounts.audit import audit
from accounts.models import Member
from agents.conversations import send_message, start_conversation
from agents.models import AgentVersion
from core.db.fields import storable
from core.errors import Overloaded, Refused
from core.json_values import digest
from core.web.uploads import File
from runs.models import CHATS, VERIFIED, Conversation, Run, Surface
from tools.artifacts import saving_files, storing_ahead
from triggers.callers.keys import caller_digest
from triggers.firing.inputs import (
    accepted_version,
    read_message,
    refuse_forged_claims,
    without_forwarded,
)
from triggers.kinds import Claims, kind_of, lends_accounts
from triggers.lifecycle.state import (
    TriggerNotActive,
    lock_trigger,
    report_failure,
    require_on,
    stop_if_access_lost,
    stop_if_inputs_lost,
)
from triggers.models import Firing, Trigger
from triggers.review.accepted_versions import accept_own_versions
from workflows.definition import BadInputs, Definition
from workflows.models import WorkflowVersion
from workflows.starting import start_workflow

MAX_REFUSALS_KEPT = 50
MAX_REFUSAL_LENGTH = 1000
MAX_TEXT_CHARACTERS = 50_000
# The input in which a workflow gets the ids and names of a firing's files.
ATTACHMENTS = "attachments"
# Where no caller would mend a refusal, what its creator is told of one.
UNHEARD_REFUSALS: dict[str, str] = {
    Surface.SCHEDULE: "A scheduled run could not start.",
    Surface.APP_EVENT: "An event could not start a run.",
    Surface.EMAIL: "A mail could not start a run.",
}


@dataclass(frozen=True)
class FiringResult:
    run: Run
    is_new: bool  # False if this delivery had arrived before


def fire(
    trigger: Trigger,
    inputs: Mapping[str, Any],
    *,
    delivery: str = "",
    thread: str = "",
    participant: str = "",
    started_by: str = "",
    claims: Claims | None = None,
    files: Sequence[File] = (),
    by: Member | None = None,
    sender: str = "",
) -> FiringResult:
    """Start the trigger's target as its creator. A refusal is raised, and noted in its history.

    `inputs`: the workflow's declared inputs, or {"message": text} for an agent.
    `delivery`: the sender's id for this event. The same id again gives the first run.
    `thread`: the caller's own key for a conversation. Without one, each run has a new one.
    `participant`: whose memory an agent uses. By default the verified caller's, or else the
        trigger's; never the creator's own. A key's holder who is not verified has none.
    `started_by`: whom Monitor names. It is attribution, and grants nothing.
    `claims`: from `verify_caller`. Deliveries, threads and runs are kept apart by caller.
    `by`: the member who fires it by hand.
    `sender`: the verified address of a mail, which the run may write to without asking.
    """
    claimed = str(claims.get("email") or claims["sub"]) if claims else ""
    who = storable(by.email if by else started_by or claimed or trigger.name)[:320]
    try:
        stop_if_access_lost(trigger)
        accept_own_versions(trigger)
        stop_if_inputs_lost(trigger)
        with storing_ahead(files) as stored, transaction.atomic():
            # Firings of one trigger take turns, so the second of two twins finds the first.
            lock_trigger(trigger)
            firing = Firing(trigger=trigger, started_by=who, by_hand=by is not None)
            firing.caller = "" if by else caller_digest(claims)
            firing.delivery = delivery and digest(firing.caller, delivery)
            earlier = trigger.firings.exclude(delivery="").filter(delivery=firing.delivery)
            if delivery and (twin := earlier.first()) and twin.run:
                return FiringResult(twin.run, is_new=False)
            _check_may_fire(trigger, claims, by)
            firing.run = _start_run(firing, inputs, thread, participant, claims, stored, sender)
            firing.save(force_insert=True)
            if by:
                audit(by, "fired", trigger, run=str(firing.run.pk))
            return FiringResult(firing.run, is_new=True)
    except Refused as refusal:
        if not by:
            record_refusal(trigger, str(refusal), who, delivery)
            report_refusal(trigger, refusal)
        raise


def report_refusal(trigger: Trigger, refusal: Refused) -> None:
    """Tell its creator, unless a caller hears of it or the same thing will be offered again."""
    surface = kind_of(trigger).surface
    comes_again = isinstance(refusal, Overloaded) and surface != Surface.SCHEDULE
    what = UNHEARD_REFUSALS.get(surface)
    if what and not (comes_again or isinstance(refusal, TriggerNotActive)):
        reason = storable(str(refusal))[:MAX_REFUSAL_LENGTH]
        report_failure(trigger, Trigger.Failure.RUN, f"{what} {reason}")


def fire_by_hand(
    member: Member, trigger: Trigger, inputs: Mapping[str, Any], files: Sequence[File] = ()
) -> Run:
    """Where callers must be verified, Pinkfish itself vouches for the member."""
    vouched = {"iss": settings.PINKFISH_URL, "sub": str(member.pk), "email": member.email}
    claims = vouched if trigger.identity_provider_id else None
    return fire(
        trigger, inputs, claims=claims, participant=member.email, files=files, by=member
    ).run


@transaction.atomic
def record_refusal(trigger: Trigger, reason: str, started_by: str = "", delivery: str = "") -> None:
    """Show in the history that something arrived and started no run. Only the latest are kept."""
    if not Trigger.objects.filter(pk=trigger.pk).exists():
        return
    who = storable(started_by or trigger.name)[:320]
    # Apart from the ids of runs, so that a delivery that was refused can be sent again.
    once = delivery and digest("refused", delivery)
    line = Firing(
        trigger=trigger,
        refusal=storable(reason)[:MAX_REFUSAL_LENGTH],
        started_by=who,
        delivery=once,
    )
    Firing.objects.bulk_create([line], ignore_conflicts=True)
    old = trigger.firings.filter(run=None).values_list("pk", flat=True)[MAX_REFUSALS_KEPT:]
    Firing.objects.filter(pk__in=list(old)).delete()


def truncate_with_attachment(text: str, file_name: str) -> tuple[str, list[File]]:
    """The text, cut to a message's length if need be, and then a file with all of it."""
    if len(text) <= MAX_TEXT_CHARACTERS:
        return text, []
    head = f"{text[:MAX_TEXT_CHARACTERS]}\n\n[It goes on in the attachment {file_name}.]"
    return head, [File(file_name, text.encode(errors="replace"), "text/plain")]


def find_conversation(
    trigger: Trigger, thread: str, claims: Claims | None = None
) -> Conversation | None:
    key = digest(caller_digest(claims), thread)
    return Conversation.objects.filter(thread__trigger=trigger, thread__key=key).first()


def file_taker(definition: Definition) -> str:
    """The input for files that name none, as a mail's do. Empty if the workflow takes no files."""
    if ATTACHMENTS in definition.inputs:
        return ATTACHMENTS
    return next(iter(definition.file_inputs), "")


def _check_may_fire(trigger: Trigger, claims: Claims | None, by: Member | None) -> None:
    if by and not trigger.allows(by):
        raise Refused("This trigger is no longer available to you.")
    if by and by.pk != trigger.owner_id and not lends_accounts(trigger):
        raise Refused("Only its creator can fire it by hand, since that uses their connections.")
    # Its creator may try a trigger that is paused.
    is_trial = by and by.pk == trigger.owner_id and trigger.state == Trigger.State.PAUSED
    if not (is_trial and trigger.enabled):
        require_on(trigger)
    if trigger.identity_provider_id and claims is None:
        raise Refused("This trigger needs an identity token.")


def _start_run(
    firing: Firing,
    inputs: Mapping[str, Any],
    thread: str,
    participant: str,
    claims: Claims | None,
    files: Sequence[File],
    sender: str,
) -> Run:
    trigger = firing.trigger
    version = accepted_version(trigger)
    if version is None:
        raise Refused("This trigger’s creator has not accepted a version to run.")
    kind = kind_of(trigger)
    member = trigger.creator if firing.by_hand else kind.run_as(trigger, claims)
    fixed: dict[str, Any] = {
        "source": trigger.pk,
        "attended": kind.attended,
        "picks": trigger.picks if member.pk == trigger.owner_id else {},
        "versions": trigger.versions,
        "started_by": firing.started_by,
        "trusted_input": _trusted_input(trigger, member, inputs, sender),
    }
    if isinstance(version, WorkflowVersion):
        return _start_workflow(
            member, version, inputs, files, surface=kind.surface, verified=claims, **fixed
        )
    message = read_message(inputs, has_files=bool(files))
    participant = participant or f"{trigger.pk}:{caller_digest(claims)}"
    conversation = _find_or_start_conversation(
        trigger, member, version, thread, participant, claims
    )
    with saving_files(member, conversation.scope, files) as attachments:
        run = send_message(conversation, message, attachments, version, **fixed)
    if claims:
        run.input[VERIFIED] = claims
        run.save(update_fields=["input"])
    return run


def _trusted_input(
    trigger: Trigger, member: Member, inputs: Mapping[str, Any], sender: str
) -> list[Any] | None:
    """What its creator set, but no payload. None if the input is its creator's or a chat's."""
    surface = kind_of(trigger).surface
    if surface == Surface.SCHEDULE:
        return None
    if surface in CHATS:
        return without_forwarded(inputs["message"])
    if member.pk != trigger.owner_id:
        return [dict(inputs)]  # a caller who runs as themselves
    return [trigger.settings.get("message"), trigger.settings.get("inputs"), sender]


def _start_workflow(
    member: Member,
    version: WorkflowVersion,
    inputs: Mapping[str, Any],
    files: Sequence[File],
    **options: Any,
) -> Run:
    definition, planned = version.parsed, Run(id=uuid.uuid4())
    refuse_forged_claims(inputs)
    # A sender with no files offers an empty list of them, which an input for one file lacks.
    one_file = [name for name, each in definition.inputs.items() if each.get("type") == "file"]
    inputs = {name: v for name, v in inputs.items() if not (name in one_file and v == [])}
    named, loose = [e for e in files if e.field], [e for e in files if not e.field]
    taker = file_taker(definition)
    if taker in definition.file_inputs:
        named += [replace(each, field=taker) for each in loose]
    listed = loose if taker and taker not in definition.file_inputs else []
    with saving_files(member, planned.scope, listed) as saved:
        if saved:
            inputs[taker] = [{"id": str(each.pk), "name": each.name} for each in saved]
        return start_workflow(member, version, inputs, files=named, id=planned.pk, **options)


def _find_or_start_conversation(
    trigger: Trigger,
    member: Member,
    version: AgentVersion,
    thread: str,
    participant: str,
    claims: Claims | None,
) -> Conversation:
    if thread and (found := find_conversation(trigger, thread, claims)):
        if found.member_id != member.pk:
            raise BadInputs({"conversation": "It was begun as someone else. Start a new one."})
        return found
    surface = kind_of(trigger).surface
    conversation = start_conversation(member, version.agent, surface, storable(participant)[:320])
    # One that was begun without a key goes by its own id.
    key = digest(caller_digest(claims), thread or str(conversation.pk))
    trigger.threads.create(key=key, conversation=conversation)
    return conversation
