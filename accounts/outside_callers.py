"""The run-as identity of an outside caller, who is in no list of members and cannot sign in."""

import uuid
from collections.abc import Collection

from django.contrib.auth.hashers import make_password

from accounts.models import Member, User
from accounts.models.people import Loan
from core.db.fields import storable

MAX_NAME_LENGTH = 80


def add_outside_caller(sponsor: Member, name: str) -> Member:
    user = User.objects.create(
        # No mail reaches this domain, so no invitation or reset does either.
        email=f"{uuid.uuid4().hex}@callers.invalid",
        name=_label(name),
        password=make_password(None),
        is_active=False,
    )
    return Member.identities.create(
        organization_id=sponsor.organization_id, user=user, sponsor=sponsor
    )


def rename_outside_caller(caller: Member, name: str) -> None:
    if caller.user.name != _label(name):
        caller.user.name = _label(name)
        caller.user.save(update_fields=["name"])


def set_loans(caller: Member, object_ids: Collection[uuid.UUID]) -> None:
    lent = set(caller.loans.values_list("object_id", flat=True))
    if ended := lent.difference(object_ids):
        caller.loans.filter(object_id__in=ended).delete()
    Loan.objects.bulk_create(Loan(member=caller, object_id=pk) for pk in {*object_ids} - lent)


def _label(name: str) -> str:
    """Marked, so that no name can pass for a member's."""
    return f"{storable(name)[:MAX_NAME_LENGTH]} (outside caller)"
