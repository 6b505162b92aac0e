import json
import re
from collections import Counter
from typing import Any

from django import forms

from core.errors import Refused
from tools.files.encodings import ENCODINGS
from tools.resources.actions import SETTINGS
from tools.resources.datastore.rows import MAX_KEY_CHARACTERS, MAX_NAME_CHARACTERS, cell_text
from tools.resources.models import Kind, Resource, StoredRecord
from tools.tables import cell_parsing

KIND_CHOICES = [
    (Kind.KNOWLEDGE_BASE, "Knowledge base: documents to search and cite"),
    (Kind.DATASTORE, "Datastore: a table of records"),
    (Kind.FILESTORE, "Filestore: files to read and write"),
]
SAMPLED_RECORDS = 200
_JSON = re.compile(r"true|false|-?\d{1,15}(\.\d*[1-9])?|[\[{].*", re.DOTALL)


class ResourceForm(forms.ModelForm):
    class Meta:
        model = Resource
        fields = SETTINGS
        widgets = {"description": forms.Textarea({"rows": 2})}
        labels = {"run_can_write": "People with Run can also change its contents"}
        help_texts = {
            "description": "Agents read this to decide when to use it.",
            "run_can_write": "Otherwise they, and the agents that they run, can only read it.",
        }


class NewResourceForm(ResourceForm):
    kind = forms.ChoiceField(choices=KIND_CHOICES, widget=forms.RadioSelect)

    class Meta(ResourceForm.Meta):
        fields = ["kind", *SETTINGS]


class TextFileForm(forms.Form):
    name = forms.CharField(max_length=200, help_text="With its extension, such as notes.md.")
    text = forms.CharField(widget=forms.Textarea({"rows": 14}), required=False, strip=False)


class EditFileForm(TextFileForm):
    name = forms.CharField(disabled=True)
    place = forms.CharField(widget=forms.HiddenInput, required=False)


class ImportForm(forms.Form):
    file = forms.FileField(
        label="CSV or Excel file",
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx,.xlsm,.xls,.ods"}),
    )
    key_column = forms.CharField(
        required=False,
        max_length=MAX_NAME_CHARACTERS,
        help_text="A row updates the record with its key. By default, “key” or “id”.",
    )
    replace_all = forms.TypedChoiceField(
        required=False,
        label="The present records",
        choices=[
            ("off", "Keep them, and add the rows"),
            ("on", "Delete the present records first"),
        ],
        coerce=lambda chosen: chosen == "on",
        empty_value=None,
        widget=forms.RadioSelect,
    )
    numbers = forms.ChoiceField(
        required=False,
        choices=[
            ("", "As the file shows"),
            (cell_parsing.POINT, "1,234.5"),
            (cell_parsing.COMMA, "1.234,5"),
        ],
    )
    dates = forms.ChoiceField(
        required=False,
        choices=[
            ("", "As the file shows"),
            (cell_parsing.DAY_FIRST, "Day first: 31/01/2024"),
            (cell_parsing.MONTH_FIRST, "Month first: 01/31/2024"),
        ],
    )
    sheet = forms.CharField(required=False, max_length=100)
    encoding = forms.ChoiceField(required=False, choices=ENCODINGS)
    as_text = forms.BooleanField(required=False, label="Keep every cell as text")


class RecordForm(forms.Form):
    """One field a column. Only changed ones are saved, so an agent's change to another stays."""

    def __init__(self, data: Any, datastore: Resource, record: StoredRecord | None) -> None:
        super().__init__(data)
        self._datastore = datastore
        self._before = record.fields if record else {}
        self._columns = {f"field:{name}": name for name in datastore.columns}
        if record is None:
            self.fields["key"] = forms.CharField(
                required=False, max_length=MAX_KEY_CHARACTERS, help_text="Left empty, one is made."
            )
        for number, (field, name) in enumerate(self._columns.items()):
            text = cell_text(self._before.get(name))
            widget = forms.Textarea if "\n" in text else forms.TextInput
            self.fields[field] = forms.CharField(
                label=name,
                initial=text,
                required=False,
                strip=False,
                show_hidden_initial=True,
                widget=widget({"id": f"field-{number}"}),
            )
        self.fields["new_name"] = forms.CharField(label="Another field", required=False)
        self.fields["new_value"] = forms.CharField(label="Its value", required=False)

    def clean(self) -> None:
        if self.cleaned_data.get("new_value") and not self.cleaned_data.get("new_name"):
            self.add_error("new_name", "Name the field.")

    def changes(self) -> dict[str, Any]:
        typed = {
            name: self.cleaned_data[field]
            for field, name in self._columns.items()
            if field in self.changed_data
        }
        if self.cleaned_data["new_name"]:
            typed[self.cleaned_data["new_name"]] = self.cleaned_data["new_value"]
        latest = self._datastore.records.order_by("-id").values_list("fields", flat=True)
        others = list(latest[:SAMPLED_RECORDS])
        return {name: _value(text, self._usual(name, others)) for name, text in typed.items()}

    def _usual(self, name: str, others: list[dict[str, Any]]) -> type | None:
        """Whether the field holds numbers (float) or text (str), in most records or in this one."""
        kinds = Counter(
            float if type(each) is int else type(each)
            for fields in [self._before, *others]
            if (each := fields.get(name)) is not None
        )
        usual = kinds.most_common(1)[0][0] if kinds else None
        return str if usual is not float and isinstance(self._before.get(name), str) else usual


def _value(typed: str, usual: type | None) -> Any:
    """Text stays text, and a number may be typed in any way. Elsewhere, JSON is taken as JSON."""
    text = typed.replace("\r\n", "\n").strip()
    numbers, unit = cell_parsing.parse_amount(text)
    if usual is float and numbers and unit != "%":
        # The form itself shows numbers with a point.
        if len(set(numbers.values())) > 1 and "," in text:
            one, other = sorted(numbers.values())
            raise Refused(f"“{text}” can mean {one} or {other}. Type the one that you mean.")
        return numbers.get(cell_parsing.POINT, numbers.get(cell_parsing.COMMA))
    if usual is str or not _JSON.fullmatch(text):
        return text or None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
