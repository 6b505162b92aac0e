from django import template

from accounts.models import Member
from approvals.argument_display import legible_text, legible_value
from approvals.inbox import count_approvals

register = template.Library()

register.filter(legible_text)
register.filter(legible_value)


@register.simple_tag
def approvals_to_decide(member: Member) -> int:
    return count_approvals(member)
