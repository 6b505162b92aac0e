"""Whether a trigger may fire, stopping it when it may not, and telling its creator."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.audit import SYSTEM, Actor, audit
from accounts.mail import can_send_mail
from accounts.models import Member
from core.background import send_after_commit
from core.errors import Refused
from triggers.firing.inputs import accepted_version, describe_lost_inputs
from triggers.kinds import kind_of
from triggers.models import Trigger

State = Trigger.State

CREATOR_LEFT = "Its creator is no longer a member of the organization."
WORKS_AGAIN = "It works again, after a problem. Its history shows when."
SEND_TASK = "triggers.tasks.send_deliveries"


class TriggerNotActive(Refused):
    """The trigger is off, paused or stopped. The message is fit for an outside caller."""


def lock_trigger(trigger: Trigger) -> None:
    """Read it afresh, and keep others from changing or firing it until the commit."""
    try:
        trigger.refresh_from_db(from_queryset=Trigger.objects.select_for_update())
    except Trigger.DoesNotExist:
        raise TriggerNotActive("This trigger was deleted.") from None


def reason_to_stop(trigger: Trigger) -> str:
    """Why its creator may no longer run its target, or an empty string."""
    target = trigger.target
    kind = target._meta.verbose_name
    if not target.allows(trigger.creator):
        if Member.objects.active().filter(pk=trigger.creator.pk).exists():
            return f"Its creator no longer has access to the {kind}."
        return CREATOR_LEFT
    if kind_of(trigger).is_channel and target.owner_id != trigger.owner_id:
        return f"Its creator no longer owns the {kind}."
    return ""


def stop_if_access_lost(trigger: Trigger) -> None:
    if trigger.state not in (State.ON, State.PAUSED) or not reason_to_stop(trigger):
        return
    with transaction.atomic():
        lock_trigger(trigger)
        if trigger.state in (State.ON, State.PAUSED) and (reason := reason_to_stop(trigger)):
            stop_trigger(trigger, reason)


def stop_trigger(trigger: Trigger, reason: str) -> None:
    """Stop it and tell its creator why. The caller has locked it."""
    set_state(SYSTEM, trigger, State.STOPPED, "stopped", reason)
    trigger.firings.create(refusal=f"Stopped. {reason}", started_by="Pinkfish")
    notify_creator(trigger, f"It has stopped. {reason}")


def require_on(trigger: Trigger) -> None:
    if not trigger.enabled:
        raise TriggerNotActive("An admin has switched this trigger off.")
    if trigger.state == State.STOPPED:
        raise TriggerNotActive(f"This trigger has stopped. {trigger.reason}")
    if trigger.state != State.ON:
        raise TriggerNotActive(f"This trigger is {trigger.state}.")


def set_state(actor: Actor, trigger: Trigger, state: str, verb: str, reason: str = "") -> None:
    trigger.state, trigger.reason = state, reason
    trigger.save(update_fields=["state", "reason"])
    audit(actor, verb, trigger, **({"reason": reason} if reason else {}))
    kind_of(trigger).changed(trigger)


def stop_if_inputs_lost(trigger: Trigger) -> None:
    """Stop it if the version that it runs would drop a value that its settings give."""
    if not (trigger.settings.get("inputs") and _describe_lost_inputs(trigger)):
        return
    with transaction.atomic():
        lock_trigger(trigger)
        if reason := _describe_lost_inputs(trigger):
            stop_trigger(trigger, reason)


def _describe_lost_inputs(trigger: Trigger) -> str:
    version = accepted_version(trigger) if trigger.state in (State.ON, State.PAUSED) else None
    return describe_lost_inputs(trigger, version) if version else ""


@transaction.atomic
def notify_creator(trigger: Trigger, text: str) -> None:
    """Show `text` until they dismiss it. The same text is mailed once, however often it recurs."""
    if Trigger.objects.filter(pk=trigger.pk).exclude(notice=text).update(notice=text):
        trigger.notice = text
        if can_send_mail() and trigger.creator.is_active:
            to = trigger.creator.email
            trigger.deliveries.create(notice=text, recipient=to, due_at=timezone.now())
            send_after_commit(SEND_TASK)


@transaction.atomic
def report_failure(trigger: Trigger, failure: str, text: str) -> None:
    """Show it as failing until `clear_failure`. Only the first failure of a series is mailed."""
    lock_trigger(trigger)
    text, earlier = text.strip(), trigger.failures.get(failure)
    changes: dict[str, Any] = {"failures": trigger.failures | {str(failure): text}}
    if earlier is None:
        notify_creator(trigger, text)
    elif trigger.notice in ("", earlier):
        changes["notice"] = text
    trigger.save_changes(changes)


def clear_failure(trigger: Trigger, failure: str) -> None:
    """It works again. The caller has locked it."""
    others = dict(trigger.failures)
    if (text := others.pop(failure, None)) is None:
        return
    changes: dict[str, Any] = {"failures": others}
    if trigger.notice == text:
        # Where no mail went out, the notice is all that tells them.
        changes["notice"] = "" if can_send_mail() else WORKS_AGAIN
    trigger.save_changes(changes)


def dismiss_notice(trigger: Trigger) -> None:
    trigger.notice = ""
    trigger.save(update_fields=["notice"])
