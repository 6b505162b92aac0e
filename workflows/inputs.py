"""Checking what a caller supplies against the declared inputs."""

from typing import Any

from jsonschema.exceptions import best_match

from core.errors import Refused
from core.schemas.validation import schema_errors
from tools.calls.arguments import shape_error
from workflows.definition import Definition

MAX_FAULTS_NAMED = 20


class BadInputs(Refused):
    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {message}" for name, message in fields.items()))
        self.fields = fields


def checked_inputs(definition: Definition, given: Any) -> dict[str, Any]:
    """`given` with the defaults filled in. Raises `BadInputs`, naming each wrong input."""
    if fault := shape_error(given):
        raise BadInputs({"inputs": fault.replace("arguments", "inputs")})
    undeclared = [name for name in given if name not in definition.inputs][:MAX_FAULTS_NAMED]
    faults = {name[:100]: "This workflow has no such input." for name in undeclared}
    inputs = {}
    for name, schema in definition.inputs.items():
        if name not in given and "default" not in schema:
            faults[name] = "This input is required."
            continue
        inputs[name] = value = given.get(name, schema.get("default"))
        if value is None and schema.get("default", ...) is None:
            continue
        if error := best_match(schema_errors(value, schema)):
            faults[name] = error.message[:300] + "."
    if faults:
        raise BadInputs(faults)
    return inputs
