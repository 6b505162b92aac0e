"""What models and tokens do to a draft, kept apart from people's work. Callers check Manage.

`Versioned.machine_edits` holds, until the draft is published:

- `writers`: who wrote, in words
- `session` and `revision`: the last writer, and the draft as it left it
- `accepted_by`: the members who have asked for or accepted that, and so may try it
- `undo`: the draft and its `writers` as a person last left them
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

from accounts.audit import audit
from accounts.models import Member
from agents.models.versioned import Versioned
from agents.versions import lock_draft, snapshot_draft
from core.errors import Refused
from core.json_values import digest
from core.web.stale_saves import StaleEdit

WRITERS_KEPT = 10


@dataclass(frozen=True)
class Writer:
    member: Member
    label: str
    session: str  # opaque: the same for the saves of one conversation, or of one token


def revision_of(subject: Versioned) -> str:
    """Changes with anything that a writer could replace."""
    texts = [] if subject.published_id else [subject.name, subject.description]
    return digest(subject.definition(), texts)[:12]


def is_as_written(subject: Versioned) -> bool:
    """Whether no person has changed the draft since a model or a token did."""
    return subject.machine_edits.get("revision") == revision_of(subject)


def how_to_save_again(subject: Versioned) -> str:
    """For a writer whose save would have replaced what it has not read."""
    return (
        f"Nothing was saved. Call builder_read_{subject.kind} with the slug “{subject.slug}”, make "
        f"your change in the yaml that it gives, and call builder_save_{subject.kind} with that "
        "yaml and the revision that came with it."
    )


@contextmanager
def replacing_draft(writer: Writer, subject: Versioned, revision: str | None) -> Iterator[None]:
    """Lock the draft for the block to store another, and record who did.

    Raises `StaleEdit`, and stores nothing, if that replaces work which `writer` has not read.
    """
    with transaction.atomic():
        lock_draft(subject)
        edits, before = subject.machine_edits, revision_of(subject)
        is_own = is_as_written(subject) and edits["session"] == writer.session
        has_content = any(subject.definition().values())
        has_work = has_content and subject.has_unpublished_changes
        may_replace = revision == before or is_own or not (revision or has_work)
        undo = edits.get("undo")
        if may_replace and not is_as_written(subject):
            kept = str(snapshot_draft(writer.member, subject).pk) if has_content else None
            undo = kept and {"version": kept, "writers": subject.drafted_by}
        yield
        if revision_of(subject) == before:
            return
        if not may_replace:
            raise StaleEdit(
                f"This {subject.kind}'s draft has changes that you have not read. "
                + how_to_save_again(subject)
            )
        writers = [*(each for each in subject.drafted_by if each != writer.label), writer.label]
        subject.machine_edits = {
            "writers": writers[-WRITERS_KEPT:],
            "session": writer.session,
            "revision": revision_of(subject),
            "accepted_by": [str(writer.member.pk)],
            "undo": undo,
        }
        subject.save(update_fields=["machine_edits"])
        audit(writer.member, "drafted", subject, by=writer.label)


def is_accepted(member: Member, subject: Versioned) -> bool:
    accepted_by = subject.machine_edits.get("accepted_by")
    return accepted_by is None or str(member.pk) in accepted_by


def require_accepted(member: Member, subject: Versioned) -> None:
    """Trying a draft uses one's own accounts, which a colleague's model must not get unasked."""
    if not is_accepted(member, subject):
        raise Refused(
            f"This draft was changed with {subject.drafted_by[-1]}. Reload the editor, read the "
            "changes and press Accept before you try it."
        )


@transaction.atomic
def accept_edits(member: Member, subject: Versioned, revision: str) -> None:
    _lock_as_seen(subject, revision)
    if not is_accepted(member, subject):
        subject.machine_edits["accepted_by"].append(str(member.pk))
        subject.save(update_fields=["machine_edits"])
        audit(member, "draft_accepted", subject)


def can_undo(subject: Versioned) -> bool:
    return bool(subject.machine_edits.get("undo")) and is_as_written(subject)


@transaction.atomic
def undo_edits(member: Member, subject: Versioned, revision: str) -> None:
    """Bring back the draft as a person last left it."""
    _lock_as_seen(subject, revision)
    if not can_undo(subject):
        raise Refused("The draft has been edited since, and undoing would lose that.")
    undo = subject.machine_edits["undo"]
    edits = {"writers": undo["writers"], "accepted_by": [str(member.pk)]} if undo["writers"] else {}
    earlier = subject.versions.get(pk=undo["version"]).definition()
    type(subject).objects.filter(pk=subject.pk).update(machine_edits=edits, **earlier)
    audit(member, "draft_undone", subject)


def _lock_as_seen(subject: Versioned, revision: str) -> None:
    lock_draft(subject)
    if subject.machine_edits.get("revision", "") != revision:
        raise Refused("The draft has changed again. Reload the page.")
