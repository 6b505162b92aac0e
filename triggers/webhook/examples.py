"""Requests to copy, made from the declared inputs."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from django.utils.html import escape
from django.utils.text import capfirst

from workflows.expressions import as_text

NUMBERS = {"integer": ' type="number"', "number": ' type="number" step="any"'}
SAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def curl_example(address: str, inputs: Mapping[str, Any]) -> str:
    body = {name: _sample(schema) for name, schema in inputs.items()}
    return (
        f"curl {address} \\\n"
        '  -H "Authorization: Bearer $KEY" -H "Content-Type: application/json" \\\n'
        f"  -d {shlex.quote(json.dumps(body, ensure_ascii=False))}"
    )


def form_example(address: str, inputs: Mapping[str, Any], key: str) -> str:
    lines = [
        f'<form method="post" action="{escape(address)}" accept-charset="utf-8">',
        f'  <input type="hidden" name="_key" value="{escape(key)}">',
        *(
            f"  <p><label>{_form_field(name, schema)}</label></p>"
            for name, schema in inputs.items()
        ),
        "  <button>Send</button>",
        "</form>",
    ]
    return "\n".join(lines)


def _form_field(name: str, schema: Mapping[str, Any]) -> str:
    label = escape(schema.get("title") or capfirst(name.replace("_", " ")))
    named, kind = f'name="{escape(name)}"', str(schema.get("type"))
    if kind == "boolean" and not schema.get("default"):
        return f'<input type="checkbox" {named}> {label}'
    named += "" if "default" in schema else " required"
    # A checkbox that is left unticked sends nothing, which would mean the default.
    if choices := ["yes", "no"] if kind == "boolean" else schema.get("enum"):
        options = "".join(f"<option>{escape(as_text(each))}</option>" for each in ["", *choices])
        return f"{label} <select {named}>{options}</select>"
    limit = f' maxlength="{schema["maxLength"]}"' if "maxLength" in schema else ""
    return f"{label} <input {named}{NUMBERS.get(kind, limit)}>"


def _sample(schema: Mapping[str, Any]) -> Any:
    if "default" in schema:
        return schema["default"]
    return next(iter(schema.get("enum", [])), SAMPLES.get(str(schema.get("type")), "text"))
