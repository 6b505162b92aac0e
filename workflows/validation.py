"""What keeps a definition from being run or published."""

import keyword
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema

from core.schemas.validation import schema_errors
from runs.models import VERIFIED
from workflows.definition import RESOURCE, RUN_CODE, Definition, Fault, Step, resource_kind
from workflows.expressions import BadReference, Path
from workflows.references import Place, references_in, texts_in, whole_reference

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
NAME_RULE = "A name starts with a letter and has up to 40 letters, digits and “_”."
LOOP_NAMES = ("item", "index")

_SCHEMA_OF_SCHEMAS = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def find_faults(definition: Definition, bindings: Mapping[str, str]) -> list[Fault]:
    faults = [] if definition.steps else [Fault(("steps",), "Add at least one step.")]
    for name, schema in definition.inputs.items():
        faults += _input_faults(name, schema, ("inputs", name))
    known: dict[str, Any] = {"inputs": {*definition.inputs, VERIFIED}, "steps": set()}
    for index, step in enumerate(definition.steps):
        faults += _step_faults(step, known, ("steps", index))
        faults += _tool_faults(step, bindings, ("steps", index))
        known["steps"].add(step.id)
    return [*faults, *_reference_faults(definition.output, known, ("output",))]


def _input_faults(name: str, schema: dict[str, Any], place: Place) -> Iterator[Fault]:
    if name in (VERIFIED, "PCID"):
        yield Fault(place, f"The name {name} is reserved.")
    elif not NAME.fullmatch(name):
        yield Fault(place, NAME_RULE)
    if error := best_match(_SCHEMA_OF_SCHEMAS.iter_errors(schema)):
        yield Fault((*place, *error.absolute_path), f"{error.message}.")
        return
    # A constraint that cannot be checked would let any value through.
    for at, text in texts_in(schema, place):
        if at[-1] in ("$ref", "$dynamicRef"):
            yield Fault(at, "An input's schema cannot refer to another. Write it out.")
        elif at[-1] == "pattern" and not _runs_in_linear_time(text):
            yield Fault(at, "Use a regular expression without look-arounds or back-references.")
    if schema.get("default") is not None and schema_errors(schema["default"], schema):
        yield Fault((*place, "default"), "The default does not fit this input.")


def _runs_in_linear_time(pattern: str) -> bool:
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return False
    return True


def _step_faults(step: Step, known: dict[str, Any], place: Place) -> Iterator[Fault]:
    if not NAME.fullmatch(step.id):
        yield Fault((*place, "id"), NAME_RULE)
    elif step.id.lower() in {each.lower() for each in known["steps"]}:
        yield Fault((*place, "id"), f"An earlier step is also called “{step.id}”.")
    in_loop = known | dict.fromkeys(LOOP_NAMES) if step.for_each else known
    for key, template in step.templates().items():
        at = (*place, key)
        faults = list(_reference_faults(template, known if key == "for_each" else in_loop, at))
        yield from faults
        if key in ("if", "for_each") and template and not (faults or whole_reference(template)):
            yield Fault(at, "Write one reference and nothing else, such as {{ inputs.name }}.")
    yield from _account_and_resource_faults(step, (*place, "arguments"))
    if step.kind == "agent" and not step.message.strip():
        yield Fault((*place, "message"), "Write what to ask the agent.")
    if step.code is not None and not step.code.strip():
        yield Fault((*place, "code"), "Write the script.")
    for name in step.values:
        if not NAME.fullmatch(name) or keyword.iskeyword(name):
            yield Fault((*place, "values", name), f"“{name}” cannot be a variable's name.")


def _account_and_resource_faults(step: Step, place: Place) -> Iterator[Fault]:
    """Only the builder chooses these. An input could otherwise choose any of the runner's."""
    if "PCID" in step.arguments:
        yield Fault((*place, "PCID"), "Choose a connection by pinning it instead.")
    if kind := resource_kind(step.calls):
        named, noun = step.arguments.get(RESOURCE), kind.label.lower()
        if not (named and isinstance(named, str)):
            yield Fault((*place, RESOURCE), f"Choose a {noun}.")
        elif "{{" in named:
            yield Fault((*place, RESOURCE), f"Name the {noun}. A reference cannot choose it.")


def _tool_faults(step: Step, bindings: Mapping[str, str], place: Place) -> Iterator[Fault]:
    at = (*place, step.kind)
    if step.tool == RUN_CODE:
        yield Fault(at, "Use a code step, which keeps values apart from the script.")
    elif step.tool and step.tool.startswith("agent_"):
        yield Fault(at, "Use an agent step.")
    elif step.calls not in bindings:
        named = step.agent if step.kind == "agent" else step.calls
        yield Fault(at, f"There is no {'agent' if step.agent else 'tool'} “{named}” to use.")
    for index, name in enumerate(step.tools):
        if name not in bindings:
            yield Fault((*place, "tools", index), f"There is no tool “{name}” to use.")


def _reference_faults(value: Any, known: dict[str, Any], place: Place) -> Iterator[Fault]:
    for at, text in texts_in(value, place):
        try:
            paths = {path for each in references_in(text) for path in each.expression.reads}
        except BadReference as error:
            yield Fault(at, str(error))
            continue
        messages = (_describe_unknown_name(path, known) for path in sorted(paths) if path)
        yield from (Fault(at, each) for each in dict.fromkeys(messages) if each)


def _describe_unknown_name(path: Path, known: Mapping[str, Collection[str] | None]) -> str | None:
    root = path[0]
    if root not in known:
        if root in LOOP_NAMES:
            return f"“{root}” exists only in a step that repeats for each item."
        return f"A reference starts with inputs, steps or item, not “{root}”."
    names = known[root]
    if names is None or len(path) == 1 or path[1] in names:
        return None
    return f"There is no {'input' if root == 'inputs' else 'earlier step'} “{path[1]}”."
