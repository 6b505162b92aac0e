from django import template
from django.db.models import QuerySet

from accounts.models import Member

register = template.Library()


@register.simple_tag
def memberships_of(member: Member) -> QuerySet[Member]:
    memberships = Member.objects.active().filter(user=member.user_id)
    return memberships.select_related("organization").order_by("organization__name")
