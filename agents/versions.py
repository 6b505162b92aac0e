"""Creating, publishing, restoring and deleting agents and workflows. Callers check Manage."""

from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Max
from django.dispatch import Signal
from django.utils.text import get_text_list

from accounts.audit import Actor, audit
from accounts.models import Member
from agents.models.versioned import BaseVersion, Versioned
from runs.lifecycle import cancel_run
from tools.embedded.models import Memory

T = TypeVar("T", bound=Versioned)

# Sent with `subject` before it is deleted. Whatever starts its runs takes its own locks then.
deleting = Signal()


@transaction.atomic
def create_draft(actor: Actor, subject: T) -> T:
    subject.save()
    audit(actor, "created", subject)
    return subject


def lock_draft(subject: Versioned) -> None:
    """Read it afresh, and keep others from changing it until the commit.

    New runs may still refer to it. A firing that had to wait would hold its trigger, which
    publishing locks next.
    """
    rows = type(subject)._base_manager
    subject.refresh_from_db(from_queryset=rows.select_for_update(no_key=True))


@transaction.atomic
def publish_draft(actor: Actor, subject: Versioned) -> Any:
    """Make the stored draft the live version, and return that. Raises what `check_draft` does."""
    lock_draft(subject)
    subject.check_draft()
    return _make_live(actor, subject)


@transaction.atomic
def restore_version(actor: Actor, subject: Versioned, version: BaseVersion) -> Any:
    """Make an earlier version the draft, publish it under a new number, and return that."""
    type(subject).objects.filter(pk=subject.pk).update(machine_edits={}, **version.definition())
    audit(actor, "restored", subject, version=version.number)
    lock_draft(subject)
    return _make_live(actor, subject)


def _make_live(actor: Actor, subject: Any) -> Any:
    if subject.has_unpublished_changes:
        number = (subject.versions.aggregate(last=Max("number"))["last"] or 0) + 1
        author = actor if isinstance(actor, Member) else None
        subject.published = subject.versions.create(
            number=number, author=author, **subject.definition()
        )
        subject.save(update_fields=["published"])
        written = {"drafted_by": subject.drafted_by} if subject.drafted_by else {}
        audit(actor, "published", subject, version=number, **written)
    if subject.machine_edits:
        subject.machine_edits = {}
        subject.save(update_fields=["machine_edits"])
    return subject.published


def snapshot_draft(member: Member, subject: Versioned) -> Any:
    """The draft as a version without a number, for a preview or a test to run."""
    last = subject.versions.filter(number=None, author=member).first()
    if last and last.definition() == subject.definition():
        return last
    return subject.versions.create(author=member, **subject.definition())


@transaction.atomic
def delete_with_versions(actor: Actor, subject: Versioned) -> None:
    """Waits for the runs that triggers are starting, then cancels all that are unfinished."""
    # Not `lock_draft`, which would fail on the second request of a double click.
    type(subject).objects.select_for_update(no_key=True).filter(pk=subject.pk).first()
    deleting.send(type(subject), subject=subject)
    for run in subject.runs.unfinished():
        cancel_run(run, f"The {subject.kind} was deleted.")
    Memory.objects.filter(agent=subject.key).delete()
    audit(actor, "deleted", subject)
    subject.delete()


def describe_changes(before: BaseVersion | None, after: BaseVersion) -> str:
    if before is None:
        return "First version"
    old = before.compared_parts()
    changed = [name for name, value in after.compared_parts().items() if old[name] != value]
    return f"Changed {get_text_list(changed, 'and')}" if changed else "No changes"
