from django import template

from approvals.inbox import count_approvals
from approvals.legible import legible_text, legible_value
from pinkfish.accounts.models import Member

register = template.Library()

register.filter(legible_text)
register.filter(legible_value)


@register.simple_tag
def approvals_to_decide(member: Member) -> int:
    return count_approvals(member)
