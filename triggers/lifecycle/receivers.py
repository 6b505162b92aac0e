"""How triggers react to changes elsewhere: publishing, failed runs, hand-overs, deactivation."""

from functools import partial
from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from accounts.audit import SYSTEM, Actor
from accounts.hand_over import handed_over
from accounts.members import member_deactivated
from accounts.models import User
from accounts.sign_in.email_ownership import address_reclaimed
from agents.models import Agent, AgentVersion
from agents.versions import deleting
from approvals.models import Pause
from approvals.pauses import pause_reminding
from core.errors import Refused
from runs.lifecycle import run_ended
from runs.models import Run
from tools.skills.models import SkillVersion
from triggers.delivery.ended_runs import note_run_end
from triggers.kinds import kind_of, lends_accounts
from triggers.lifecycle.actions import hand_over_trigger, stop_triggers_of
from triggers.lifecycle.state import lock_trigger, reason_to_stop, require_on
from triggers.models import SentLink, Trigger
from triggers.review.accepted_versions import accept_own_versions, handle_new_version
from triggers.review.dependencies import require_models
from workflows.dependencies import Dependency, load_runnable, version_chooser, walk
from workflows.models import Target, Version, WorkflowVersion
from workflows.resuming import LENDERS, Loan


@receiver(post_save, sender=WorkflowVersion)
def refuse_steps_without_model(instance: WorkflowVersion, created: bool, **_: Any) -> None:
    """Publishing is one transaction, so a refusal undoes it. `apply` checks its triggers later."""
    if not (created and instance.number and instance.author_id):
        return
    root = Dependency(instance.workflow, instance)
    on = Trigger.objects.filter(organization=root.target.organization_id, state=Trigger.State.ON)
    for trigger in on:
        if root.target.key in trigger.versions:
            load = partial(load_runnable, trigger.creator)
            require_models(trigger, walk(root, load, version_chooser(None)))


@receiver(post_save, sender=AgentVersion)
@receiver(post_save, sender=WorkflowVersion)
def follow_publishing(instance: Version, created: bool, **_: Any) -> None:
    if created and instance.number:
        target = instance.agent if isinstance(instance, AgentVersion) else instance.workflow
        notice = f"A colleague published a new version of “{target}”. It waits for your review."
        handle_new_version(target.key, instance.author, notice)


@receiver(post_save, sender=SkillVersion)
def follow_skill_edit(instance: SkillVersion, **_: Any) -> None:
    notice = f"A colleague changed the skill “{instance.name}”. That waits for your review."
    handle_new_version(instance.key, instance.author, notice)


@receiver(deleting)
def wait_for_firings(subject: Target, **_: Any) -> None:
    list(subject.triggers.select_for_update().order_by("pk").values_list("pk"))


@receiver(run_ended)
def follow_run_end(run: Run, **_: Any) -> None:
    note_run_end(run)


@receiver(pause_reminding)
def send_links_again(pause: Pause, **_: Any) -> None:
    SentLink.objects.filter(pause=pause).delete()


@receiver(handed_over, sender=Agent)
def pause_channels(actor: Actor, target: Agent, **_: Any) -> None:
    assert target.owner
    for trigger in target.triggers.all():
        if kind_of(trigger).is_channel:
            hand_over_trigger(actor, trigger, target.owner)


@receiver(handed_over, sender=Trigger)
def pause_handed_trigger(actor: Actor, target: Trigger, **_: Any) -> None:
    hand_over_trigger(actor, target, target.creator)


@receiver(address_reclaimed)
def pause_triggers_of_earlier_sign_in(user: User, **_: Any) -> None:
    """Otherwise their maker could run as the address's owner, with accounts connected later."""
    for trigger in Trigger.objects.filter(owner__user=user):
        hand_over_trigger(SYSTEM, trigger, trigger.creator, "Its creator’s sign-in was replaced")


def loan_for_resume(run: Run) -> Loan | None:
    """A trigger's run goes on only while its creator could fire it, with what they accept now."""
    if (trigger := Trigger.objects.filter(firings__run=run).first()) is None:
        return None
    accept_own_versions(trigger)
    with transaction.atomic():
        lock_trigger(trigger)
    is_creator = trigger.owner_id == run.run_as_id
    if lends_accounts(trigger) and not is_creator:
        raise Refused("The trigger that started this run now belongs to someone else.")
    if reason := reason_to_stop(trigger):
        raise Refused(reason)
    is_trial = is_creator and trigger.state == Trigger.State.PAUSED and not trigger.awaits_creator
    if not (is_trial and trigger.enabled):
        require_on(trigger)
    return Loan(trigger.versions, trigger.picks if is_creator else {})


LENDERS.append(loan_for_resume)
member_deactivated.connect(stop_triggers_of)
