"""A workflow's file inputs. Within a run, each file is an object with its id, name and size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django import forms

from accounts.models import Member
from core.schemas.forms import SchemaForm, label_from_name
from core.web.uploads import File, read_uploads
from runs.models import Run
from tools.artifacts import describe_artifact, find_artifacts, saving_files
from tools.models import Artifact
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


def file_ids(value: Any) -> list[Any]:
    """The ids in what references gave: files, a result's attachments, or lists of them."""
    if isinstance(value, list):
        return [each for item in value for each in file_ids(item)]
    if isinstance(value, dict):
        return [value.get("artifact") or value.get("id") or value]
    return [] if value is None else [value]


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
    """Once `is_valid()`, `uploads` has the files and `values` the other inputs.

    It starts with the inputs of `earlier`, whose files are used where no others are chosen.
    """

    uploads: list[File]

    def __init__(
        self,
        definition: Definition,
        data: Mapping[str, Any] | None = None,
        earlier: Run | None = None,
        **options: Any,
    ) -> None:
        if data is None:
            # Even with no file in it, this would make the form of a GET count as submitted.
            options.pop("files", None)
        self.file_inputs = definition.file_inputs
        others = {k: v for k, v in definition.inputs.items() if k not in self.file_inputs}
        super().__init__(
            Definition(inputs=others).input_schema,
            data,
            initial=earlier.input if earlier else options.pop("initial", None),
            **options,
        )
        self.earlier_files = {name: _files_of(earlier, name) for name in self.file_inputs}
        for name in self.file_inputs:
            declared: dict[str, Any] = definition.inputs[name]
            label = declared.get("title") or label_from_name(name)
            names = ", ".join(each.name for each in self.earlier_files[name])
            as_before = f" Left empty: {names}, as before." if names else ""
            self.fields[name] = _FilesField(
                label=f"{label} (optional)" if "default" in declared else label,
                required="default" not in declared and not names,
                help_text=f"{declared.get('description', '')}{as_before}".strip(),
                widget=_FilePicker(takes_many=declared["type"] == "files"),
            )
        self.order_fields(list(definition.inputs))

    def clean(self) -> None:
        super().clean()
        chosen = () if self.errors else self.file_inputs
        self.uploads = []
        for name in chosen:
            again = (_as_upload(each, name) for each in self.earlier_files[name])
            self.uploads += read_uploads(self.cleaned_data[name], name) or again


def _files_of(run: Run | None, name: str) -> list[Artifact]:
    if run is None:
        return []
    given = run.input.get(name)
    described = given if isinstance(given, list) else [given]
    ids = [str(each.get("id")) for each in described if isinstance(each, dict)]
    found = find_artifacts(run.run_as, run.scope, ids)
    # Some without the others would be other inputs.
    return [found[each] for each in ids] if len(found) == len(set(ids)) else []


def _as_upload(artifact: Artifact, field: str) -> File:
    with artifact.file.open("rb") as stored:
        return File(artifact.name, stored.read(), artifact.media_type, field)
