"""The tags and filters that every template has, and the templates that draw forms."""

from datetime import datetime

from django import template
from django.forms.renderers import TemplatesSetting
from django.template.context import Context
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core.web.stale_saves import SEEN_FIELD, fingerprint

register = template.Library()


@register.simple_tag
def icon(name: str) -> SafeString:
    sprite = static("core/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag(takes_context=True)
def current_under(context: Context, *url_names: str) -> SafeString:
    """Marks a link as the current one while the page is at or below one of the named URLs."""
    paths = tuple(map(reverse, url_names))
    return SafeString('aria-current="page"' if context["request"].path.startswith(paths) else "")


@register.filter
def local_time(moment: datetime) -> SafeString:
    """A time that the browser rewrites in the reader's zone."""
    in_utc = f"{moment:%Y-%m-%d %H:%M} UTC"
    return format_html('<time data-local datetime="{}">{}</time>', moment.isoformat(), in_utc)


@register.simple_tag
def seen_field(**shown: object) -> str:
    """The hidden field that `require_unchanged` checks, for a form that is written by hand."""
    return format_html('<input type="hidden" name="{}" value="{}">', SEEN_FIELD, fingerprint(shown))


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"
