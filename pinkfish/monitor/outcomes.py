"""Calls whose outcome is unknown: finding them, and going on once a person says what happened."""

from typing import Any

from django.db import transaction
from django.db.models import Func, Q, QuerySet

from accounts.audit import audit
from accounts.models import Member
from agents.conversations import send_message
from approvals.pauses import inbox_group
from core.db.prepared import prepared_values
from core.errors import Refused
from core.web.live_updates import notify_pages
from runs.events import announce_call
from runs.keys import JOB_PREFIX, run_id_of
from runs.models import Run
from tools.calls.results import HAPPENED, Result
from tools.models import ToolCall
from triggers.chat_apps.models import ChatThread
from triggers.kinds import kind_of
from triggers.lifecycle.state import lock_trigger, require_on
from triggers.models import Firing, Trigger
from workflows.resuming import resume_run

Status = ToolCall.Status

DID_NOT_HAPPEN = "A person confirmed that this did not happen."
GO_ON = {
    True: "I checked the call to {}: it happened. Go on, and do not repeat it.",
    False: "I checked the call to {}: it did not happen. Try it again, and go on.",
}


def calls_of(member: Member) -> QuerySet[ToolCall]:
    """Their own, and those of the outside callers whom they sponsor, who cannot sign in."""
    people = Member.identities.filter(Q(pk=member.pk) | Q(sponsor=member.pk))
    return ToolCall.objects.filter(member__in=people)


def calls_to_settle(member: Member) -> QuerySet[ToolCall]:
    return calls_of(member).filter(status=Status.UNKNOWN)


@prepared_values
def _count(member: Member) -> QuerySet[Any, Any]:
    return calls_to_settle(member).values_list(Func(1, function="COUNT"))


def count_calls_to_settle(member: Member) -> int:
    return _count(member)[0][0]


def runs_in_doubt(organization_id: Any) -> list[str]:
    """The ids of the runs that have a call to settle."""
    people = Member.identities.filter(organization=organization_id)
    calls = ToolCall.objects.filter(
        status=Status.UNKNOWN, member__in=people, job__startswith=JOB_PREFIX
    )
    return [job.removeprefix(JOB_PREFIX) for job in calls.values_list("job", flat=True).distinct()]


def run_of(record: ToolCall) -> Run | None:
    run_id = run_id_of(record.job)
    return Run.objects.filter(pk=run_id).first() if run_id else None


def can_go_on(member: Member, run: Run | None) -> bool:
    """Whether settling takes the run further. Not one that a person stopped, or has moved past."""
    if run is None or run.run_as_id != member.pk:
        return False
    if run.program == "workflow":
        return run.status == Run.Status.FAILED
    if run.status not in (Run.Status.SUCCEEDED, Run.Status.FAILED) or run.conversation is None:
        return False
    # A channel's answer would have nowhere to go: its caller has had theirs.
    trigger = _trigger_of(run)
    is_latest = not run.conversation.runs.filter(position__gt=run.position).exists()
    return is_latest and not (trigger and kind_of(trigger).is_channel)


@transaction.atomic
def settle_outcome(member: Member, record: ToolCall, *, happened: bool) -> str:
    """Record what the member found, and go on if that was the last doubt. Says what followed."""
    run = run_of(record)
    # In the order of firing: the trigger, the run, and only then the call.
    if trigger := _trigger_of(run) if run else None:
        lock_trigger(trigger)
    if run:
        run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    told = HAPPENED if happened else DID_NOT_HAPPEN
    is_ours = (
        calls_to_settle(member)
        .filter(pk=record.pk)
        .update(
            status=Status.SUCCEEDED if happened else Status.FAILED,
            summary=told,
            feed_position=None,
            wire_result=(Result.of(told) if happened else Result.error(told)).wire,
            # A gateway caller's repeat gets this result, or else is a new call.
            digest=record.digest if happened else None,
        )
    )
    if not is_ours:
        raise Refused("This outcome has been settled already.")
    record.refresh_from_db()
    audit(member, "settled", record, happened=happened, job=record.job)
    notify_pages(inbox_group(member.user_id))
    if run:
        announce_call(run, record)
    if run is None or not can_go_on(member, run):
        return "Noted."
    if run.calls().filter(status=Status.UNKNOWN).exists():
        return "Noted. The run goes on once its other calls are settled."
    try:
        with transaction.atomic():
            _go_on(member, run, trigger, GO_ON[happened].format(record.name))
    except Refused as refusal:
        return f"Noted, but the run cannot go on. {refusal}"
    return "Noted. The run goes on."


def _trigger_of(run: Run) -> Trigger | None:
    return Trigger.objects.filter(firings__run=run).first()


def _go_on(member: Member, run: Run, trigger: Trigger | None, message: str) -> None:
    if run.program == "workflow":
        resume_run(member, run, mended=False)
        return
    assert run.conversation
    if trigger:
        require_on(trigger)
    same = {name: getattr(run, name) for name in ("attended", "picks", "versions", "started_by")}
    following = send_message(run.conversation, message, version=run.version, **same)
    if trigger:
        Firing.objects.create(trigger=trigger, run=following, started_by=member.email, by_hand=True)
    elif thread := ChatThread.objects.filter(conversation=run.conversation).first():
        thread.replies.create(run=following, asker=thread.initiator, asker_member=member)
