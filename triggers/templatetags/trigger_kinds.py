from django import template

from triggers.kinds import kind_of, lends_accounts

register = template.Library()
register.filter(kind_of)
register.filter(lends_accounts)
