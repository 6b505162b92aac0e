"""Whether a trigger may fire, stopping it when it may not, and telling its creator."""

from contextlib import suppress

from django.db import transaction

from accounts.audit import SYSTEM, Actor, audit
from accounts.mail import send
from accounts.middleware import shareable_page_url
from accounts.models import Member
from core.background import send_after_commit
from core.errors import Refused
from triggers.kinds import kind_of
from triggers.models import Trigger

State = Trigger.State

CREATOR_LEFT = "Its creator is no longer a member of the organization."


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


def notify_creator(trigger: Trigger, text: str) -> None:
    """Show `text` until they dismiss it. The same text is mailed once, however often it recurs."""
    if (
        Trigger.objects.filter(pk=trigger.pk)
        .exclude(notice=text)
        .update(notice=text, notice_mailed=False)
    ):
        trigger.notice, trigger.notice_mailed = text, False
        send_after_commit("triggers.tasks.mail_notices")


def dismiss_notice(trigger: Trigger) -> None:
    trigger.notice, trigger.notice_mailed = "", True
    trigger.save(update_fields=["notice", "notice_mailed"])


def send_notices() -> None:
    unmailed = Trigger.objects.filter(notice_mailed=False)
    for trigger in unmailed.select_related("owner__user"):
        is_ours = unmailed.filter(pk=trigger.pk, notice=trigger.notice).update(notice_mailed=True)
        if is_ours and trigger.notice and trigger.creator.is_active:
            subject = f"Your trigger “{trigger}” needs attention"
            link = shareable_page_url(trigger.organization_id, "triggers:page", trigger.slug)
            facts = {"trigger": trigger, "link": link}
            # The notice stays on its pages, whatever becomes of the mail.
            with suppress(Refused):
                send(trigger.creator.email, subject, "triggers/notice.txt", **facts)
