"""A workflow's file inputs. Within a run, each file is an object with its id, name and size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django import forms

from accounts.models import Member
from core.schemas.forms import SchemaForm, label_from_name
from core.web.uploads import File, read_uploads
from tools.artifacts import describe_artifact, find_artifacts, saving_files
from workflows.definition import BadInputs, Definition, validate_inputs

MAX_FILES = 50


@contextmanager
def storing_inputs(
    definition: Definition, given: Any, files: Sequence[File], member: Member, scope: str
) -> Iterator[dict[str, Any]]:
    """A run's inputs, with each of `files` stored for the input that its `field` names.

    Raises `BadInputs`. If that happens or the block is refused, no file is kept.
    """
    if len(files) > MAX_FILES:
        raise BadInputs({files[0].field[:100]: f"A run may be given at most {MAX_FILES} files."})
    with saving_files(member, scope, files) as saved:
        for name in dict.fromkeys(each.field for each in files):
            ids = [str(e.pk) for e, file in zip(saved, files, strict=True) if file.field == name]
            given = {**given, name: _as_input(definition, name, ids)}
        yield read_inputs(definition, given, member, scope)


def _as_input(definition: Definition, name: str, ids: list[str]) -> Any:
    if name not in definition.file_inputs:
        known = ", ".join(definition.file_inputs) or "none"
        raise BadInputs({name[:100]: f"This is not a file input. The workflow’s are: {known}."})
    if definition.inputs[name]["type"] == "files":
        return ids
    if len(ids) > 1:
        raise BadInputs({name: f"This input takes one file, and {len(ids)} came."})
    return ids[0]


def read_inputs(definition: Definition, given: Any, member: Member, scope: str) -> dict[str, Any]:
    """As `validate_inputs`, with the files that `given` names by id looked up in `scope`."""
    inputs = validate_inputs(definition, given)
    for name in filter(inputs.get, definition.file_inputs):
        is_list = isinstance(inputs[name], list)
        ids = inputs[name] if is_list else [inputs[name]]
        found = find_artifacts(member, scope, ids)
        if not all(each in found for each in ids):
            raise BadInputs({name: "Attach a file, or give the id of one in this conversation."})
        described = [describe_artifact(found[each]) for each in ids]
        inputs[name] = described if is_list else described[0]
    return inputs


class _FilePicker(forms.FileInput):
    allow_multiple_selected = True  # so that it always gives a list

    def __init__(self, takes_many: bool) -> None:
        super().__init__({"multiple": takes_many})


class _FilesField(forms.Field):
    def clean(self, value: Any) -> Any:
        if self.required and not value:
            raise forms.ValidationError("Choose a file.")
        return value or []


class InputsForm(SchemaForm):
    """Once `is_valid()`, `uploads` has the files and `values` the other inputs."""

    uploads: list[File]

    def __init__(
        self, definition: Definition, data: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        self.file_inputs = definition.file_inputs
        others = {k: v for k, v in definition.inputs.items() if k not in self.file_inputs}
        super().__init__(Definition(inputs=others).input_schema, data, **options)
        for name in self.file_inputs:
            declared: dict[str, Any] = definition.inputs[name]
            label = declared.get("title") or label_from_name(name)
            self.fields[name] = _FilesField(
                label=f"{label} (optional)" if "default" in declared else label,
                required="default" not in declared,
                help_text=declared.get("description", ""),
                widget=_FilePicker(takes_many=declared["type"] == "files"),
            )
        self.order_fields(list(definition.inputs))

    def clean(self) -> None:
        super().clean()
        chosen = () if self.errors else self.file_inputs
        self.uploads = [f for name in chosen for f in read_uploads(self.cleaned_data[name], name)]
