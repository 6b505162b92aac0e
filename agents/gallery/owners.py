"""Who may own a duplicate: the same person, in any of their organizations."""

from django.db.models import QuerySet

from accounts.access import MemberRequest
from accounts.models import Member
from core.errors import Refused

NOT_A_MEMBER = "You are not a member of that organization."


def memberships(member: Member) -> QuerySet[Member]:
    return Member.objects.active().filter(user=member.user_id).select_related("organization")


def chosen_owner(request: MemberRequest) -> Member:
    slug = request.POST.get("organization", request.member.organization.slug)
    for owner in memberships(request.member):
        if owner.organization.slug == slug:
            return owner
    raise Refused(NOT_A_MEMBER)


def require_same_person(member: Member, owner: Member) -> None:
    if not memberships(member).filter(pk=owner.pk).exists():
        raise Refused(NOT_A_MEMBER)
