"""Artifacts as arguments. A call's record names the file, and only the tool gets its content.

An artifact never changes, so an approval of the arguments is one of the very bytes.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from core.schemas.shapes import Shape
from core.web.uploads import File, FileContent
from tools.artifacts import ID, find_artifacts, is_file_object
from tools.calls.context import CallContext, ToolError
from tools.files.formats import Format, format_of
from tools.models import Artifact

MAX_SENT_BYTES = 25_000_000
EXCERPT_CHARACTERS = 600

# By id alone: text from outside could guess a name, and so send a file that nobody chose.
_MARK = re.compile(r"artifact(?:-(text|base64))?:(.{1,200})")

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Reference:
    place: Place
    id: str
    # What the tool gets: "id", "text", "base64", or "either" for text if the file is text.
    form: str


def find_references(arguments: Any, schema: Mapping[str, Any]) -> list[Reference]:
    """Each `artifact:<id>`, and each file's object that stands where the schema wants text."""
    references = []
    for place, value in _leaves(arguments):
        if isinstance(value, dict):
            if "string" in (shape := _shape_at(schema, place)).types():
                references.append(Reference(place, value["id"], _form_for(shape, place)))
        elif mark := _MARK.fullmatch(value):
            form = _form_for(_shape_at(schema, place), place)
            references.append(Reference(place, mark[2], form if form == "id" else mark[1] or form))
    return references


def _leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The texts in a value, and the objects that describe a file."""
    if isinstance(value, str) or (place and is_file_object(value)):
        yield place, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*place, step))


def _shape_at(schema: Mapping[str, Any], place: Place) -> Shape:
    return reduce(Shape.member, place, Shape.of(schema, schema))


def _form_for(shape: Shape, place: Place) -> str:
    formats = {each.text("format") for each in shape.branches()}
    if "artifact" in formats:
        return "id"
    name = next((step for step in reversed(place) if isinstance(step, str)), "")
    stated = f"{name} {shape.text('contentEncoding')}".lower()
    if re.search("base_?64|b64", stated) or formats & {"byte", "binary", "base64"}:
        return "base64"
    described = shape.text("description").lower()
    if re.search("base.?64", described):
        return "either" if re.search(r"\btext\b|utf-?8", described) else "base64"
    return "text"


def with_samples(arguments: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with a short text for each file, to check them against the schema."""
    references = find_references(arguments, schema)
    return _replace(arguments, {e.place: e.id if e.form == "id" else "AAAA" for e in references})


def find_files(
    context: CallContext, arguments: dict[str, Any], schema: Mapping[str, Any]
) -> dict[Reference, Artifact]:
    """The files that the arguments name. Raises `ToolError` if one is missing or too large."""
    references = find_references(arguments, schema)
    found = find_artifacts(context.member, context.scope, (each.id for each in references))
    if others := [each.id for each in references if each.id not in found]:
        here = Artifact.objects.filter(member=context.member, scope=context.scope)
        if named := here.filter(name__in=[each for each in others if each.isprintable()]).last():
            raise ToolError(f'Name a file by its id: "artifact:{named.pk}".')
        if missing := [each for each in others if re.fullmatch(ID, each)]:
            raise ToolError(f"There is no artifact with the id {missing[0]} here.")
    files = {each: found[each.id] for each in references if each.id in found}
    if sum(file.size for each, file in files.items() if each.form != "id") > MAX_SENT_BYTES:
        raise ToolError(f"A call may send at most {MAX_SENT_BYTES // 1_000_000} MB of files.")
    return files


def with_contents(arguments: dict[str, Any], files: Mapping[Reference, Artifact]) -> dict[str, Any]:
    """The arguments as the tool gets them. Raises `ToolError` for text that a file is not."""
    return _replace(arguments, {each.place: _content(each, file) for each, file in files.items()})


def _content(reference: Reference, file: Artifact) -> str:
    if reference.form == "id":
        return reference.id
    content = file.read()
    text = None if reference.form == "base64" else _as_text(content)
    if text is None and reference.form == "text":
        raise ToolError(
            f'"{file.name}" is not UTF-8 text. If {_label(reference.place)} takes base64, '
            f'write "artifact-base64:{file.pk}".'
        )
    sent = FileContent(base64.b64encode(content).decode() if text is None else text)
    sent.file = File(file.name, content, file.media_type)
    return sent


def _as_text(content: bytes) -> str | None:
    try:
        return None if b"\0" in content or content.startswith(b"%PDF-") else content.decode()
    except UnicodeDecodeError:
        return None


def _replace(arguments: dict[str, Any], values: Mapping[Place, str]) -> dict[str, Any]:
    replaced: Any = deepcopy(arguments) if values else arguments
    for (*path, last), value in values.items():
        reduce(getitem, path, replaced)[last] = value
    return replaced


def describe_files(
    context: CallContext, arguments: dict[str, Any], schema: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """For an approval's card: each file that the call sends, or names by its plain id."""
    places = {each.place: each.id for each in find_references(arguments, schema)}
    places |= {at: e for at, e in _leaves(arguments) if isinstance(e, str) and at not in places}
    found = find_artifacts(context.member, context.scope, places.values())
    return [
        {
            "id": str(file.pk),
            "name": file.name,
            "media_type": file.media_type,
            "size": file.size,
            "argument": ", ".join(_label(at) for at, each in places.items() if each == key),
            "has_picture": format_of(file.name, file.media_type) in (Format.PDF, Format.PICTURE),
            "excerpt": _excerpt(file),
        }
        for key, file in found.items()
    ]


def _excerpt(file: Artifact) -> str:
    text = (_as_text(file.read()) or "").replace("\r\n", "\n")
    return text[:EXCERPT_CHARACTERS] + "…" * (len(text) > EXCERPT_CHARACTERS)


def _label(place: Sequence[str | int]) -> str:
    return ".".join(map(str, place))
