from accounts.models import Member
from core.background import every
from triggers.a2a.models import OutsideCaller
from triggers.a2a.outside_callers import delete_identity


@every(seconds=60)
def erase_callers_without_a_channel() -> None:
    """Not while their channel is deleted: thousands of them would keep the database locked."""
    outsiders = Member.identities.exclude(sponsor=None)
    left = outsiders.exclude(pk__in=OutsideCaller.objects.values("member"))
    for pk in list(left.values_list("pk", flat=True)):
        delete_identity(pk)
