"""The tags and filters that every template has, and the templates that draw forms."""

from datetime import datetime

from django import template
from django.forms.renderers import TemplatesSetting
from django.template.context import Context
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from core.money import format_usd
from core.web.stale_saves import SEEN_FIELD, fingerprint

register = template.Library()
register.filter("usd", format_usd)


@register.simple_tag
def icon(name: str) -> SafeString:
    sprite = static("core/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag
def stylesheets(*paths: str) -> SafeString:
    return format_html_join("", '<link rel="stylesheet" href="{}">', ([static(p)] for p in paths))


@register.simple_tag
def module_script(path: str) -> SafeString:
    return format_html('<script src="{}" type="module"></script>', static(path))


@register.simple_tag
def back_link(url_name: str, label: str) -> SafeString:
    return format_html('<a class="back" href="{}">{}{}</a>', reverse(url_name), icon("back"), label)


@register.simple_tag
def opens_dialog(url_name: str, *args: object, **kwargs: object) -> SafeString:
    """The attributes of a button that loads this URL into the dialog."""
    return format_html('hx-get="{}" hx-target="#dialog"', reverse(url_name, None, args, kwargs))


@register.simple_block_tag
def empty_state(content: str, icon_name: str, heading: str) -> SafeString:
    return format_html(
        '<div class="empty">{}<h2>{}</h2>{}</div>', icon(icon_name), heading, content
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
