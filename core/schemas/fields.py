"""Form fields that clean to JSON values."""

import json
import math
from collections.abc import Callable
from typing import Any

from django import forms

from core.json_values import as_text
from core.schemas.shapes import Shape
from core.schemas.validation import is_nested_deeper

# What a field that was left empty cleans to, since null, false and "" are all values.
BLANK: Any = object()

MAX_JSON_DEPTH = 30
MAX_CHECKBOXES = 100
PROSE_NAMES = {"body", "code", "content", "description", "html", "instructions", "markdown", "sql"}


class ValueField(forms.Field):
    hint = ""
    may_be_blank = True

    def parse(self, typed: Any) -> Any:
        raise NotImplementedError

    def show(self, value: Any) -> Any:
        """`value` as the widget takes it."""
        return as_text(value)

    def clean(self, value: Any) -> Any:
        if value and not (isinstance(value, str) and value.isspace()):
            return self.parse(value)
        if self.required:
            raise forms.ValidationError(self.error_messages["required"])
        return BLANK


class LineField(ValueField):
    def parse(self, typed: str) -> str:
        return typed.strip()


class TextAreaField(ValueField):
    widget = forms.Textarea({"rows": 4})

    def parse(self, typed: str) -> str:
        return typed.replace("\r\n", "\n")


class NumberField(ValueField):
    widget = forms.NumberInput({"step": "any"})

    def parse(self, typed: str) -> int | float:
        return _parse_number(typed)


class CheckboxField(ValueField):
    widget = forms.CheckboxInput
    may_be_blank = False

    def show(self, value: Any) -> bool:
        return value is True

    def clean(self, value: Any) -> bool:
        return bool(value)


class LineListField(ValueField):
    widget = forms.Textarea({"rows": 3})
    hint = "One on each line."

    def __init__(self, parse_item: Callable[[str], Any], **options: Any) -> None:
        super().__init__(**options)
        self.parse_item = parse_item

    def parse(self, typed: str) -> list[Any]:
        return [self.parse_item(line.strip()) for line in typed.splitlines() if line.strip()]

    def show(self, value: Any) -> str:
        return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


class JSONTextField(ValueField):
    widget = forms.Textarea({"rows": 3, "spellcheck": "false"})
    hint = "As JSON."

    def parse(self, typed: str) -> Any:
        try:
            value = json.loads(typed, parse_constant=_parse_number, parse_float=_parse_number)
        except ValueError as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None
        except RecursionError:
            raise forms.ValidationError("This is nested too deeply.") from None
        if is_nested_deeper(value, MAX_JSON_DEPTH):
            raise forms.ValidationError("This is nested too deeply.")
        return value

    def show(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)


class TextOrJSONField(JSONTextField):
    """For a schema that allows text among other things."""

    widget = forms.Textarea({"rows": 2})
    hint = "Text, or JSON."

    def __init__(self, takes_numbers: bool, **options: Any) -> None:
        super().__init__(**options)
        self.takes_numbers = takes_numbers

    def parse(self, typed: str) -> Any:
        text = typed.replace("\r\n", "\n").strip()
        try:
            value = super().parse(text)
        except forms.ValidationError:
            return text
        return text if type(value) in (int, float) and not self.takes_numbers else value


class SelectField(ValueField):
    widget: Any = forms.Select
    prompt: tuple[tuple[str, str], ...] = (("", "Choose an option"),)

    def __init__(self, choices: list[tuple[Any, str]], **options: Any) -> None:
        super().__init__(**options)
        # A browser does not send every string back as it was given, so odd ones go by number.
        are_plain = all(isinstance(v, str) and v.strip() and v.isprintable() for v, _ in choices)
        keyed = {each[0] if are_plain else str(n): each for n, each in enumerate(choices)}
        self.allowed = {key: value for key, (value, _) in keyed.items()}
        labels = [(key, title or as_text(value)) for key, (value, title) in keyed.items()]
        self.widget.choices = [*self.prompt, *labels]

    def parse(self, typed: Any) -> Any:
        if typed not in self.allowed:
            raise forms.ValidationError("Choose one of the options.")
        return self.allowed[typed]

    def show(self, value: Any) -> Any:
        return next((key for key, allowed in self.allowed.items() if allowed == value), "")


class MultiSelectField(SelectField):
    widget = forms.CheckboxSelectMultiple
    prompt = ()

    def parse(self, typed: list[str]) -> list[Any]:
        return [SelectField.parse(self, each) for each in typed]

    def show(self, value: Any) -> list[str]:
        return [SelectField.show(self, each) for each in value] if isinstance(value, list) else []


def field_for(name: str, shape: Shape, required: bool, start: Any) -> ValueField:
    if choices := shape.choices():
        return SelectField(choices, required=required)
    match shape.type:
        case "boolean" if required or isinstance(start, bool):
            return CheckboxField(required=False)
        case "boolean":
            return SelectField([(True, "Yes"), (False, "No")], required=False)
        case "integer" | "number":
            return NumberField(required=required)
        case "string" if name.lower() in PROSE_NAMES or "\n" in str(start):
            return TextAreaField(required=required)
        case "string":
            return LineField(required=required)
        case "array":
            return _list_field(shape.items(), required)
        case "object":
            return JSONTextField(required=required)
    types = shape.types()
    return TextOrJSONField(not types or bool({"integer", "number"} & types), required=required)


def _list_field(item: Shape, required: bool) -> ValueField:
    if 0 < len(choices := item.choices()) <= MAX_CHECKBOXES:
        return MultiSelectField(choices, required=required)
    if item.type in ("string", "integer", "number"):
        return LineListField(str if item.type == "string" else _parse_number, required=required)
    return JSONTextField(required=required)


def _parse_number(typed: str) -> int | float:
    try:
        number = float(typed)
        if math.isfinite(number):
            return int(typed) if typed.strip().lstrip("+-").isdecimal() else number
    except ValueError:
        pass
    raise forms.ValidationError("Enter a number.")
