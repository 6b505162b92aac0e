"""What runs do when a pause is decided or a member deactivated, and how the inbox names them."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from django.dispatch import receiver
from django.urls import reverse

from accounts.audit import Actor, audit
from accounts.joining.invitations import checking_private_data
from accounts.members import member_deactivated
from accounts.models import Member, User
from approvals.models import RESTORED, Pause
from approvals.origins import Origin
from approvals.pauses import pause_changed, pause_settled, pause_settling
from runs.events import announce_pause
from runs.keys import run_id_of
from runs.lifecycle import cancel_run, wake_run
from runs.models import Conversation, Run, RunQuerySet
from tools.receivers import DEACTIVATED


def run_waiting_on(pause: Pause) -> RunQuerySet:
    """The run that the pause belongs to. Empty if it belongs to another kind of job."""
    run_id = run_id_of(pause.job)
    return Run.objects.filter(pk=run_id) if run_id else Run.objects.none()


@receiver(pause_settling)
def lock_run(pause: Pause, **_: Any) -> None:
    run_waiting_on(pause).select_for_update().first()


@receiver(pause_changed)
def redraw_card(pause: Pause, **_: Any) -> None:
    if run := run_waiting_on(pause).first():
        announce_pause(run, pause)


@receiver(pause_settled)
def resume_run(pause: Pause, **_: Any) -> None:
    run = run_waiting_on(pause).first()
    if run is None:
        return
    if pause.kind == Pause.Kind.CONNECTION and pause.answer:
        # The answer to a picker is the id of a connection.
        holder = run.conversation or run
        locked: Any = type(holder).objects.select_for_update(no_key=True)
        holder.refresh_from_db(fields=["picks"], from_queryset=locked)
        holder.picks = holder.picks | {pause.subject: pause.answer}
        holder.save(update_fields=["picks"])
    announce_pause(run, pause)
    is_refused = pause.status in (Pause.Status.REJECTED, Pause.Status.EXPIRED)
    if is_refused and RESTORED in pause.details:
        # Its later steps, too, may have been carried out after the backup.
        cancel_run(run, "The run was restored from a backup, and nobody chose to go on with it.")
    else:
        wake_run(run)


@receiver(member_deactivated)
def cancel_runs_on_deactivation(actor: Actor, member: Member, **_: Any) -> None:
    runs = Run.objects.unfinished().filter(Q(run_as=member) | Q(run_as__sponsor=member))
    # The newest first, so that ending one starts no other of its conversation.
    cancelled = [
        str(run.pk) for run in runs.order_by("-created_at") if cancel_run(run, DEACTIVATED)
    ]
    if cancelled:
        audit(actor, "runs_cancelled", member, runs=cancelled)


@receiver(checking_private_data)
def has_conversations(user: User, **_: Any) -> bool:
    return Conversation.objects.filter(member__user=user).exists()


def describe_runs(pauses: Sequence[Pause], viewer: Member) -> dict[str, Origin]:
    runs = Run.objects.filter(pk__in={run_id_of(pause.job) for pause in pauses})
    return {
        run.job: Origin(f"{run.title} · {run.get_surface_display()}", _page(run, viewer))
        for run in runs.only("title", "surface", "run_as", "conversation")
    }


def _page(run: Run, viewer: Member) -> str:
    # An approver sees the call, but not the conversation around it.
    if run.run_as_id != viewer.pk:
        return ""
    if run.conversation_id:
        return reverse("chat:conversation", args=[run.conversation_id])
    return reverse("monitor:run", args=[run.pk])
