from django import template

from accounts.models.tokens import Token
from gateway.models import ToolSet

register = template.Library()


@register.filter
def describe_limit(token: Token) -> str:
    """What a token is limited to. Empty if it has no limit."""
    if token.tool_set_id is None:
        return ""
    name = ToolSet.objects.filter(pk=token.tool_set_id).values_list("name", flat=True).first()
    return f"Only {name}" if name else "Nothing: its tool set was deleted"
