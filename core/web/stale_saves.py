"""Refusing a save over a change that the person has not seen.

A page carries a fingerprint of the values that it showed, in the hidden field `_seen`. A save
compares that with the stored values. A request without the field overwrites whatever is there.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django import forms
from django.forms.boundfield import BoundField
from django.template.loader import render_to_string
from django.utils.crypto import salted_hmac
from django.utils.text import get_text_list

from core.errors import Refused

SEEN_FIELD = "_seen"
ENTER_AGAIN = "Enter this again: a secret is never sent back to a page."


class StaleEdit(Refused):
    """Someone else changed the stored values after the page was drawn."""


def fingerprint(shown: Mapping[str, Any]) -> str:
    """The value of `_seen` for a page that shows these values, by name."""
    return urlencode({name: mark for name, value in shown.items() if (mark := _digest(value))})


def changed_since(data: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    """The names in `stored` whose values differ from those on the page that posted `data`."""
    if SEEN_FIELD not in data:
        return []
    seen = dict(parse_qsl(data[SEEN_FIELD]))
    return [name for name, value in stored.items() if seen.get(name, "") != _digest(value)]


def require_unchanged(data: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    """Raise `StaleEdit` if `stored` changed. For requests with no typed text to preserve."""
    if changed := changed_since(data, stored):
        raise StaleEdit(_conflict_notice(name.replace("_", " ") for name in changed))


def guard_edit(*shown: forms.BaseForm, saves_only_changes: bool = False) -> None:
    """Call it on the forms of one page that edits something, before they are validated.

    Their initial values must be the stored ones. If those changed since the page was drawn, the
    first form is invalid and draws the notice. What the person typed stays, and a changed field
    that they left alone takes its new value, so saving again undoes no more than they chose to.
    """
    fields = {each.html_name: each for form in shown for each in form.visible_fields()}
    stored = {name: each.field.prepare_value(each.initial) for name, each in fields.items()}
    seen = dict(parse_qsl(shown[0].data.get(SEEN_FIELD, "")))
    theirs: dict[str, Any] = {}
    for name in changed_since(shown[0].data, stored):
        field, posted = fields[name], _digest(fields[name].data)
        is_untouched = posted == seen.get(name, "")
        if posted == _digest(stored[name]) or (is_untouched and saves_only_changes):
            continue
        is_text = isinstance(field.field.widget, forms.TextInput | forms.Textarea)
        theirs[str(field.label)] = stored[name] if is_text and not is_untouched else None
        if is_untouched:
            _replace_posted_value(field, stored[name])
    attach_guard(shown[0], stored, theirs)
    for field in fields.values() if theirs else ():
        if isinstance(field.field.widget, forms.PasswordInput) and field.data:
            field.form.add_error(field.name, ENTER_AGAIN)


def attach_guard(form: Any, stored: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Set `form.guard`, which `{{ form }}` draws, and make the form invalid if `theirs` has any.

    `theirs` holds the label of each thing in conflict, with the text to show for it or None.
    """
    notice = _conflict_notice(
        each if each[:2].isupper() else each[:1].lower() + each[1:] for each in theirs
    )
    context = {"seen": fingerprint(stored), "theirs": list(theirs.items()), "notice": notice}
    form.guard = render_to_string("forms/guard.html", context)
    if theirs:
        form.errors[SEEN_FIELD] = form.error_class([notice])


def _conflict_notice(labels: Iterable[str]) -> str:
    return f"Someone else changed the {get_text_list(list(labels), 'and')} while you were editing."


def _digest(value: Any) -> str:
    """The same for a stored value and for what a browser posts for it. Empty for no value."""
    if value is None or value is False:
        return ""
    if isinstance(value, dict):
        text = json.dumps(value, sort_keys=True) if value else ""
    elif isinstance(value, list | tuple):
        text = "\n".join(sorted(map(str, value)))
    else:
        text = str(value).replace("\r\n", "\n").strip()
    encoded = text.encode(errors="replace")
    return text and salted_hmac("pinkfish.conflicts", encoded, algorithm="sha256").hexdigest()[:12]


def _replace_posted_value(field: BoundField, value: Any) -> None:
    data: Any = field.form.data
    field.form.data = data = data.copy()
    values = value if isinstance(value, list | tuple) else [value]
    data.pop(field.html_name, None)
    for each in values:
        if each is not None and each is not False:
            data.appendlist(field.html_name, str(each))
