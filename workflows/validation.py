"""What keeps a definition from being run or published."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any
from uuid import UUID

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from accounts.models import Member
from core.schemas.output import output_schema_fault
from core.schemas.shapes import Shape
from core.schemas.validation import is_checkable_pattern, schema_errors
from runs.models import VERIFIED
from tools.calls.arguments import decode_arguments
from workflows.definition import (
    CALLING_KINDS,
    RESOURCE,
    RUN_CODE,
    Definition,
    Fault,
    Step,
    json_schema_of,
    resource_kind,
    steps_in_scope,
    walk_steps,
)
from workflows.expressions import Node, Path
from workflows.references import Place, references_in, texts_in, whole_reference
from workflows.values import BadReference, comparison_error, json_type
from workflows.waiting import end_of_wait

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
NAME_RULE = "A name starts with a letter and has up to 40 letters, digits and “_”."
LOOP_NAMES = ("item", "index")

# By the first name of a reference, the names that may follow it. None allows any.
Known = dict[str, Any]

_NUMBER_WITH_SIGNS = re.compile(r"[-+$€£ ]*\d[\d,.' ]*[%€]?")
_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_SCHEMA_OF_SCHEMAS = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def find_faults(definition: Definition, bindings: Mapping[str, str]) -> list[Fault]:
    """The faults that show in the definition itself."""
    faults = [] if definition.steps else [Fault(("steps",), "Add at least one step.")]
    for name, schema in definition.inputs.items():
        faults += _input_faults(name, json_schema_of(schema), ("inputs", name))
    # A file is an object, which a tool also takes in place of text.
    inputs: dict[str, Any] = definition.inputs | {
        name: {} for name in (*definition.file_inputs, VERIFIED)
    }
    known: Known = {"inputs": inputs, "steps": set(), "errors": set()}
    faults += _branch_faults(definition.steps, known, bindings, ("steps",))
    ids = set()
    for place, step in walk_steps(definition.steps):
        if step.id.lower() in ids:
            faults.append(Fault((*place, "id"), f"An earlier step is also called “{step.id}”."))
        ids.add(step.id.lower())
    known = _after(known, definition.steps)
    return [*faults, *_reference_faults(definition.output, known, ("output",))]


def find_call_faults(
    definition: Definition, schemas: Mapping[str, dict[str, Any]], organization_id: UUID
) -> Iterator[Fault]:
    """Arguments that their tools would refuse, and approvers who are no members.

    `schemas` has the input schemas by tool name. A tool that it lacks goes unchecked.
    """
    named = {email for step in definition.all_steps for email in step.approvers}
    members = Member.objects.filter(organization=organization_id, user__email__in=named)
    known = set(members.values_list("user__email", flat=True)) if named else set()
    for place, step in walk_steps(definition.steps):
        if step.tool and step.tool in schemas:
            yield from _argument_faults(step.arguments, schemas[step.tool], (*place, "arguments"))
        for email in step.approvers:
            if email not in known:
                yield Fault((*place, "approvers"), f"{email} is not a member.")


def _argument_faults(
    arguments: dict[str, Any], schema: dict[str, Any], place: Place
) -> Iterator[Fault]:
    shape = Shape.of(schema, schema)
    for name in shape.required:
        if name not in arguments:
            yield Fault((*place, name), "Type a value, or insert one.")
    takes = shape.properties()
    words = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf")
    is_closed = "properties" in shape.keywords and not any(map(shape.keywords.get, words))
    for name, value in arguments.items():
        if name in takes:
            yield from _value_faults(value, takes[name], (*place, name))
        elif is_closed and name != "PCID":
            hint = "".join(f" It has “{each}”." for each in get_close_matches(name, takes, 1))
            yield Fault((*place, name), f"The tool has no argument “{name}”.{hint}")


def _value_faults(value: Any, shape: Shape, place: Place) -> Iterator[Fault]:
    """Checks what is written out, as the call would. What a reference gives is not known yet."""
    if not any("{{" in text for _, text in texts_in(value)):
        definitions = {
            key: shape.root[key] for key in ("$defs", "definitions") if key in shape.root
        }
        schema = {"properties": {"value": shape.keywords}, **definitions}
        errors = schema_errors(decode_arguments({"value": value}, schema), schema)
        if (error := best_match(errors)) and not (value is None and shape.nullable):
            yield Fault(place, f"{error.message}.")
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _value_faults(each, shape.items(), (*place, index))
    elif isinstance(value, dict):
        for name, inner in shape.properties().items():
            if name in value:
                yield from _value_faults(value[name], inner, (*place, name))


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
        elif at[-1] == "pattern" and not is_checkable_pattern(text):
            yield Fault(at, "Use a regular expression without look-arounds or back-references.")
    if schema.get("default") is not None and schema_errors(schema["default"], schema):
        yield Fault((*place, "default"), "The default does not fit this input.")


def _branch_faults(
    steps: Sequence[Step], known: Known, bindings: Mapping[str, str], place: Place
) -> Iterator[Fault]:
    for index, step in enumerate(steps):
        at, inside = (*place, index), known
        if step.for_each:
            loops = {*(known.get("items") or ()), step.id}
            inside = known | dict.fromkeys(LOOP_NAMES) | {"items": loops}
        yield from _step_faults(step, known, inside, at)
        yield from _flow_faults(step, at)
        if step.kind in CALLING_KINDS:
            yield from _tool_faults(step, bindings, at)
        for key, branch in step.branches.items():
            yield from _branch_faults(branch, inside, bindings, (*at, key))
        known = _after(known, [step])


def _after(known: Known, steps: Sequence[Step]) -> Known:
    ids = {*known["steps"], *(step.id for step in steps_in_scope(steps))}
    return known | {"steps": ids, "errors": ids}


def _flow_faults(step: Step, place: Place) -> Iterator[Fault]:
    if step.at_once > 1 and not step.for_each:
        yield Fault((*place, "at_once"), "Only a step that repeats for each item has at_once.")
    if step.steps == [] and not step.otherwise:
        yield Fault((*place, "steps"), "Add a step to this group.")
    if step.otherwise and (step.for_each or not step.condition):
        yield Fault((*place, "else"), "Only a group with “if” and without “for_each” has “else”.")
    if step.wait is not None and "{{" not in step.wait:
        try:
            end_of_wait(step.wait)
        except BadReference as error:
            yield Fault((*place, "wait"), str(error))


def _step_faults(step: Step, known: Known, in_loop: Known, place: Place) -> Iterator[Fault]:
    if not NAME.fullmatch(step.id):
        yield Fault((*place, "id"), NAME_RULE)
    for key, template in step.templates().items():
        at = (*place, key)
        faults = list(_reference_faults(template, known if key == "for_each" else in_loop, at))
        yield from faults
        if key in ("if", "for_each") and template and not (faults or whole_reference(template)):
            yield Fault(at, "Write one reference and nothing else, such as {{ inputs.name }}.")
    yield from _account_and_resource_faults(step, (*place, "arguments"))
    if step.kind == "agent" and not step.message.strip():
        yield Fault((*place, "message"), "Write what to ask the agent.")
    if fault := output_schema_fault(step.output_schema):
        yield Fault((*place, "output_schema"), fault)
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


def _reference_faults(value: Any, known: Known, place: Place) -> Iterator[Fault]:
    for at, text in texts_in(value, place):
        try:
            expressions = [each.expression for each in references_in(text)]
        except BadReference as error:
            yield Fault(at, str(error))
            continue
        paths = {path for each in expressions for path in each.reads}
        messages = [_describe_unknown_name(path, known) for path in sorted(paths) if path]
        messages += [_describe_mismatch(each.tree, known["inputs"]) for each in expressions]
        yield from (Fault(at, each) for each in dict.fromkeys(messages) if each)


def _describe_unknown_name(path: Path, known: Known) -> str | None:
    root = path[0]
    if root not in known:
        if root in (*LOOP_NAMES, "items"):
            return f"“{root}” exists only in a step that repeats for each item."
        return f"A reference starts with inputs, steps, errors or item, not “{root}”."
    names = known[root]
    if names is None or len(path) == 1 or path[1] in names:
        return None
    noun = {"inputs": "input", "items": "enclosing loop"}.get(root, "earlier step")
    return f"There is no {noun} “{path[1]}”."


def _describe_mismatch(node: Node, inputs: Mapping[str, Any]) -> str | None:
    """Why a comparison could never be made, as far as the inputs' types tell."""
    if node["type"] in ("and_expression", "or_expression", "not_expression"):
        return next(filter(None, (_describe_mismatch(e, inputs) for e in node["children"])), None)
    if node["type"] != "comparator":
        return None
    left, right = (_declared_type(child, inputs) for child in node["children"])
    if node["value"] not in ("eq", "ne") and left != "string":
        written = node["children"][1].get("value")
        if right == "string" and _NUMBER_WITH_SIGNS.fullmatch(str(written)):
            return f"“{written}” is not a number. Write only digits and a point, as in 10000.5."
    if left and right:
        return comparison_error(node["value"], left, right)
    return None


def _declared_type(node: Node, inputs: Mapping[str, Any]) -> str:
    match node:
        case {"type": "literal", "value": value}:
            return json_type(value)
        case {"type": "function_expression", "value": "length" | "sum" | "to_number"}:
            return "number"
        case {"type": "subexpression", "children": [{"value": "inputs"}, {"value": str(name)}]}:
            declared = Shape.of(inputs.get(name), {}).type
            return declared if declared in _JSON_TYPES else ""
    return ""
