"""A question's form as a card's fields, and a click's values as that form's data."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django import forms
from django.utils.datastructures import MultiValueDict

from approvals.cards import QuestionForm
from core.schemas.fields import CheckboxField, MultiSelectField, SelectField
from triggers.chat_apps.content import Field

T = TypeVar("T")
Values = Mapping[str, str | list[str]]


def chosen_options(options: Sequence[T], value: str | list[str] | None) -> list[T]:
    """The options at the positions that a click gives."""
    positions = value if isinstance(value, list) else [value]
    return [each for position, each in enumerate(options) if str(position) in positions]


def build_card_fields(form: QuestionForm) -> list[Field]:
    return [_card_field(f"field{number}", bound) for number, bound in enumerate(form)]


def build_form_data(form: QuestionForm, values: Values) -> MultiValueDict[str, Any]:
    data: MultiValueDict[str, Any] = MultiValueDict()
    for number, bound in enumerate(form):
        value = values.get(f"field{number}")
        if isinstance(bound.field, SelectField):
            data.setlist(bound.name, chosen_options(list(bound.field.allowed), value))
        elif isinstance(value, str):
            data[bound.name] = value
    return data


def _card_field(name: str, bound: forms.BoundField) -> Field:
    field, start = bound.field, bound.initial
    common: dict[str, Any] = {"required": field.required, "hint": str(field.help_text)}
    label = str(bound.label)
    if isinstance(field, SelectField):
        labels = [text for _, text in field.widget.choices[len(field.prompt) :]]
        starts = start if isinstance(start, list) else [start]
        initial = [str(number) for number, key in enumerate(field.allowed) if key in starts]
        if isinstance(field, MultiSelectField):
            return Field(name, label, "choices", options=labels, initial=initial, **common)
        return Field(name, label, "choice", options=labels, initial="".join(initial), **common)
    if isinstance(field, CheckboxField):
        return Field(name, label, "switch", initial="on" if start else "", **common)
    is_long = isinstance(field.widget, forms.Textarea)
    return Field(name, label, "text" if is_long else "line", initial=start or "", **common)
