from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from accounts.models import Member, Organization, User
from core.errors import Refused


class PinkfishCommand(BaseCommand):
    # The checks import every view, which takes seconds.
    requires_system_checks: list[str] = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except Refused as refusal:
            raise CommandError(refusal) from None


class MemberCommand(PinkfishCommand):
    def execute(self, *args: Any, **options: Any) -> Any:
        if Member._meta.db_table not in connection.introspection.table_names():
            raise CommandError("There is no data here yet. Is PINKFISH_DATA_DIR the right folder?")
        return super().execute(*args, **options)


def choose_organization(slug: str | None, email: str = "") -> Organization:
    """The one named, or else the only one of `email`, or else the only one there is."""
    everything = Organization.objects.order_by("slug")
    if slug:
        named = everything.filter(slug=slug.strip().lower()).first()
        if named is None:
            raise Refused(f"There is no organization “{slug}”.")
        return named
    theirs = everything.filter(members__user__email=User.objects.normalize_email(email))
    candidates = list(theirs or everything)
    if not candidates:
        raise Refused("There is no organization yet.")
    if len(candidates) > 1:
        slugs = ", ".join(each.slug for each in candidates)
        raise Refused(f"Add --organization with one of: {slugs}.")
    return candidates[0]
