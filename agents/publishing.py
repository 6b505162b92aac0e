"""Drafts and numbered versions, which agents and workflows have alike."""

from typing import Any, Protocol, TypeVar

from django.db import transaction
from django.db.models import Max
from django.dispatch import Signal
from django.utils.text import get_text_list

from accounts.audit import Actor, audit
from accounts.models import Member


class Version(Protocol):
    number: Any

    def definition(self) -> dict[str, Any]: ...


V = TypeVar("V", bound=Version)

# An agent or a workflow: its own `definition()` is the draft, beside `published` and `versions`.
Drafted = Any

# Sent with `subject` before it is deleted. Whatever starts its runs takes its own locks then.
deleting = Signal()


def lock_draft(subject: Drafted) -> None:
    """Read it afresh, and keep others from changing it until the commit.

    New runs may still refer to it. A firing that had to wait would hold its trigger, which
    publishing locks next.
    """
    subject.refresh_from_db(from_queryset=type(subject).objects.select_for_update(no_key=True))


def lock_for_deletion(subject: Drafted) -> None:
    """Wait for the runs that triggers are starting, and let them start no more."""
    # Not `lock_draft`, which would fail on the second request of a double click.
    type(subject).objects.select_for_update(no_key=True).filter(pk=subject.pk).first()
    deleting.send(type(subject), subject=subject)


@transaction.atomic
def publish(actor: Actor, subject: Drafted) -> Any:
    """Make the stored draft the version that everyone gets."""
    lock_draft(subject)
    if not subject.has_unpublished_changes:
        return subject.published
    number = (subject.versions.aggregate(last=Max("number"))["last"] or 0) + 1
    author = actor if isinstance(actor, Member) else None
    subject.published = subject.versions.create(
        number=number, author=author, **subject.definition()
    )
    subject.save(update_fields=["published"])
    audit(actor, "published", subject, version=number)
    return subject.published


@transaction.atomic
def restore(actor: Actor, subject: Drafted, version: V) -> V:
    """Make an earlier version the draft and publish it under a new number."""
    type(subject).objects.filter(pk=subject.pk).update(**version.definition())
    audit(actor, "restored", subject, version=version.number)
    return publish(actor, subject)


def fix_draft(member: Member, subject: Drafted) -> Any:
    """The draft as it is now, fixed so that a run can keep it."""
    last = subject.versions.filter(number=None, author=member).first()
    if last and last.definition() == subject.definition():
        return last
    return subject.versions.create(author=member, **subject.definition())


def what_changed(old: dict[str, Any] | None, new: dict[str, Any]) -> str:
    if old is None:
        return "First version"
    changed = [name.removesuffix("_id") for name in new if old[name] != new[name]]
    return f"Changed {get_text_list(changed, 'and')}" if changed else "No changes"
