"""The triggers that a member's pages list."""

from django.db.models import OuterRef, QuerySet, Subquery

from accounts.models import Member
from triggers.models import Firing, Trigger

PAGE_SIZE = 50


def listed_triggers(member: Member) -> QuerySet[Trigger]:
    """Those that `member` may Run, each with `last_fired`."""
    latest = Firing.objects.filter(trigger=OuterRef("pk")).exclude(run=None)
    triggers = Trigger.objects.restrict(member).select_related("owner__user", "agent", "workflow")
    return triggers.annotate(last_fired=Subquery(latest.values("created_at")[:1]))
