"""A JSON Schema of an object as a form, and the filled form as typed values."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.text import capfirst

from core.json_values import as_text
from core.schemas.fields import BLANK, JSONTextField, field_for
from core.schemas.shapes import Shape
from core.schemas.validation import schema_errors

# An object with more properties than this is typed as JSON.
MAX_FIELDS = 200
MAX_MESSAGE_LENGTH = 300
WHOLE = "whole-object"


class SchemaForm(forms.Form):
    """Once `is_valid()`, `values` holds an object that fits `schema`.

    `initial` takes typed values by property name, and overrides the schema's defaults.
    """

    values: dict[str, Any]

    def __init__(
        self,
        schema: Mapping[str, Any],
        data: Mapping[str, Any] | None = None,
        *,
        initial: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        options.setdefault("auto_id", f"form-{secrets.token_hex(4)}-%s")
        super().__init__(data, **options)
        self.schema = schema
        self._names: dict[str, str] = {}  # a property's field
        self._null_when_blank: set[str] = set()
        whole = Shape.of(schema, schema)
        properties = whole.properties()
        if len(properties) > MAX_FIELDS or (not properties and whole.is_open):
            self.fields[WHOLE] = JSONTextField(label="Values", required=False, help_text="As JSON.")
            self.initial[WHOLE] = as_text(initial) if initial else ""
            return
        for number, (name, shape) in enumerate(properties.items()):
            start = (initial or {}).get(name, shape.keywords.get("default"))
            self._add(number, name, shape, name in whole.required, start)

    def _add(self, number: int, name: str, shape: Shape, required: bool, start: Any) -> None:
        # A property may have any name, but an element's id may not.
        key = name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else f"field-{number}"
        field = field_for(name, shape, required and not shape.nullable, start)
        field.initial = None if start is None else field.show(start)
        label = shape.text("title") or label_from_name(name)
        field.label = label if required or not field.may_be_blank else f"{label} (optional)"
        field.help_text = " ".join(filter(None, [shape.text("description"), field.hint]))
        self.fields[key], self._names[name] = field, key
        if required and shape.nullable:
            self._null_when_blank.add(name)

    def clean(self) -> None:
        if self.errors:
            return
        values = {} if WHOLE not in self.fields else self.cleaned_data[WHOLE]
        values = {} if values is BLANK else values
        if not isinstance(values, dict):
            raise forms.ValidationError('Enter a JSON object, such as {"name": "value"}.')
        for name, key in self._names.items():
            if self.cleaned_data[key] is not BLANK:
                values[name] = self.cleaned_data[key]
            elif name in self._null_when_blank:
                values[name] = None
        for fault in schema_errors(values, self.schema):
            place = self._names.get(str(fault.path[0])) if fault.path else None
            self.add_error(place, fault.message[:MAX_MESSAGE_LENGTH])
        self.values = values


def label_from_name(name: str) -> str:
    words = re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", name)
    return capfirst(words.replace("_", " ").strip()) or "Value"
