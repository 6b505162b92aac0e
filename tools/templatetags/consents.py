from django import template

from tools.consent.records import allowed_subjects

register = template.Library()
register.filter(allowed_subjects)
