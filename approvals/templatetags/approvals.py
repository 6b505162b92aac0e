from django import template

from approvals.argument_display import render_argument, reveal_hidden_html
from approvals.inbox import count_approvals

register = template.Library()

register.filter(reveal_hidden_html)
register.filter(render_argument)
register.simple_tag(count_approvals, name="approvals_to_decide")
