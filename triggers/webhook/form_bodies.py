"""A posted form as typed inputs. What does not fit stays text, for the check to refuse by name."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http import HttpRequest, QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from pydantic_core import from_json

from triggers.callers.admission import HttpRefusal
from workflows.definition import BadInputs

BOOLEANS = dict.fromkeys(["on", "true", "yes", "1"], True) | dict.fromkeys(
    ["off", "false", "no", "0"], False
)


def parse_form(request: HttpRequest, body: bytes) -> dict[str, list[str]] | None:
    """None if the body is not a form. `curl -d` calls JSON a form, so its first byte decides."""
    try:
        if request.content_type == "multipart/form-data":
            meta = request.META | {"CONTENT_LENGTH": len(body)}
            fields, files = MultiPartParser(
                meta, BytesIO(body), [MemoryFileUploadHandler()]
            ).parse()
            if files:
                raise BadInputs(dict.fromkeys(files, "A webhook takes no files."))
            return dict(fields.lists())
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if is_form and not body.lstrip().startswith((b"{", b"[")):
            return dict(QueryDict(body, encoding=request.encoding).lists())
    except (MultiPartParserError, SuspiciousOperation):
        raise HttpRefusal(400, "The form is malformed, or has too many fields.") from None
    except (LookupError, UnicodeError):
        raise HttpRefusal(400, "The form’s charset is not known. Send it as UTF-8.") from None
    return None


def typed_inputs(form: Mapping[str, list[str]], declared: Mapping[str, Any]) -> dict[str, Any]:
    # A browser leaves out a checkbox that is not ticked.
    inputs: dict[str, Any] = {
        name: False
        for name, schema in declared.items()
        if schema.get("type") == "boolean" and "default" not in schema
    }
    for name, texts in form.items():
        schema = declared.get(name, {})
        if schema.get("type") == "array" and not texts[0].startswith("["):
            inputs[name] = [_value(each, schema.get("items")) for each in texts if each]
        elif len(texts) > 1:
            inputs[name] = texts
        elif texts[0].strip() or name not in declared:
            inputs[name] = _value(texts[0], schema)
    return inputs


def _value(text: str, schema: Any) -> Any:
    schema = schema if isinstance(schema, dict) else {}
    types = schema.get("type", "" if "enum" in schema else "string")
    if "string" in types or text in schema.get("enum", ()):
        return text
    if "boolean" in types:
        return BOOLEANS.get(text.strip().lower(), text)
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
