"""Fields for settings forms, which are filled from a page or from a workspace file."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from django import forms
from django.http import QueryDict
from jsonschema.exceptions import best_match

from core.errors import Refused
from core.schemas.forms import MAX_MESSAGE_LENGTH, SchemaForm
from core.schemas.validation import schema_errors
from tools.calls.arguments import shape_error
from triggers.kinds import Secret

MAX_ENTRIES = 200
MAX_ENTRY_CHARACTERS = 500
MAX_MESSAGE_CHARACTERS = 10_000
MAX_SECRET_LENGTH = 4000


class ParsedField(forms.CharField):
    """Text that `read` turns into its stored form, or refuses."""

    def __init__(self, read: Callable[[str], str], max_length: int = 500, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)
        self.read = read

    def clean(self, value: Any) -> str:
        text = super().clean(value)
        try:
            return text and self.read(text.replace("\r\n", "\n"))
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None


def message_field(read: Callable[[str], str] = str, **options: Any) -> ParsedField:
    widget = forms.Textarea({"rows": 4})
    return ParsedField(read, max_length=MAX_MESSAGE_CHARACTERS, widget=widget, **options)


class ListField(forms.Field):
    """A list, or its entries on lines or between commas."""

    widget = forms.Textarea({"rows": 3, "spellcheck": "false"})

    def __init__(self, read_entry: Callable[[str], str], **options: Any) -> None:
        super().__init__(required=False, **options)
        self.read_entry = read_entry

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        entries = re.findall(r'(?:"[^"\n]*"|[^\n,;])+', str(self.prepare_value(value) or ""))
        if len(entries := [each.strip() for each in entries if each.strip()]) > MAX_ENTRIES:
            raise forms.ValidationError(f"Name at most {MAX_ENTRIES}.")
        if any(len(each) > MAX_ENTRY_CHARACTERS for each in entries):
            raise forms.ValidationError(f"Each may have at most {MAX_ENTRY_CHARACTERS} characters.")
        return list(dict.fromkeys(map(self.read_entry, entries)))


class _ValuesWidget(forms.Widget):
    use_fieldset = True

    def __init__(self, schema: Mapping[str, Any]) -> None:
        super().__init__()
        self.schema = schema

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        if isinstance(data, QueryDict):
            return SchemaForm(self.schema, data, prefix=name)
        return data.get(name)

    def render(self, name: str, value: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(value, SchemaForm):
            value = SchemaForm(self.schema, initial=value, prefix=name)
        return value.render("triggers/values.html")


class ValuesField(forms.Field):
    """An object that fits `schema`. A page shows a field for each property."""

    def __init__(self, schema: Mapping[str, Any], **options: Any) -> None:
        super().__init__(required=False, widget=_ValuesWidget(schema), **options)
        self.schema = schema

    def to_python(self, value: Any) -> dict[str, Any]:
        if isinstance(value, SchemaForm):
            if not value.is_valid():
                raise forms.ValidationError("Correct the values above.")
            value = value.values
        value = value or {}
        if shape_error(value):
            raise forms.ValidationError("Expected names, each with a JSON value.")
        if fault := best_match(schema_errors(value, self.schema)):
            place = f"{fault.path[0]}: " if fault.path else ""
            raise forms.ValidationError(f"{place}{fault.message[:MAX_MESSAGE_LENGTH]}.")
        return value


class SecretsForm(forms.Form):
    """A password field for each of `secrets`. One that is `stored` stays unless it is replaced."""

    def __init__(self, data: Any, secrets: Mapping[str, Secret], stored: Collection[str]) -> None:
        super().__init__(data)
        self.secrets = secrets
        for name, secret in secrets.items():
            kept = "One is stored. Leave this empty to keep it. " if name in stored else ""
            self.fields[name] = forms.CharField(
                label=secret.label,
                help_text=kept + secret.help,
                required=False,
                max_length=MAX_SECRET_LENGTH,
                widget=forms.PasswordInput({"autocomplete": "new-password"}),
            )
            if name in stored and not secret.required:
                label = f"Remove the stored {secret.label.lower().removesuffix(' (optional)')}"
                self.fields[f"remove_{name}"] = forms.BooleanField(label=label, required=False)

    def changes(self) -> dict[str, str]:
        """The secrets that were entered, and an empty string for each one to remove."""
        data = self.cleaned_data
        return {
            name: data[name] for name in self.secrets if data[name] or data.get(f"remove_{name}")
        }
