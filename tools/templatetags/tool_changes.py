from typing import Any

from django import template
from django.template.context import Context

from approvals.argument_display import reveal_hidden_html
from approvals.text_diff import render_diff
from connections.models import Server
from tools.servers.changes import count_by_server, unseen_changes

register = template.Library()
register.simple_tag(render_diff)
register.simple_tag(reveal_hidden_html)


@register.inclusion_tag("tools/changed_tools_notice.html", takes_context=True)
def changed_tools_notice(context: Context, server: Server | None = None) -> dict[str, Any]:
    """Links to the changes that the member has yet to see, of one server or of all."""
    changes = unseen_changes(context["request"].member)
    return {"servers": count_by_server(changes.filter(tool__server=server) if server else changes)}
