"""The unsafe-input check: where what a caller supplies could steer a call."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

from core.json_values import digest
from runs.models import VERIFIED
from triggers.firing.inputs import declared_inputs
from triggers.kinds import kind_of
from triggers.models import Trigger
from workflows.definition import Step, walk_steps
from workflows.dependencies import Dependency
from workflows.expressions import Path
from workflows.models import WorkflowVersion
from workflows.references import Place, Reference, references_in

URL_WORDS = {"url", "uri", "href", "endpoint", "host"}
ADDRESS_WORDS = URL_WORDS | {"path", "filepath", "filename", "dir", "directory"}
QUERY_WORDS = {"q", "query", "sql", "soql", "sosl", "jql", "cql", "graphql", "where", "filter"}
QUERY_WORDS |= {"statement", "command", "cmd", "script"}

# For each name that references read, the callers' inputs that its value may hold.
Taints = Mapping[str, Set[str]]


@dataclass(frozen=True)
class UnsafeInput:
    id: str  # stays the same in later versions, for as long as the step's text does
    dependency: Dependency
    where: str
    source: str  # the caller's input
    problem: str
    excerpt: str = ""

    def __str__(self) -> str:
        return f"In {self.where}, the input “{self.source}” {self.problem}."


def find_unsafe_inputs(trigger: Trigger, dependencies: list[Dependency]) -> list[UnsafeInput]:
    """Each place where a caller's input could steer a call. `dependencies` has the root first."""
    if not dependencies:
        return []
    root = dependencies[0]
    declared = declared_inputs(root.version)
    supplied = set(kind_of(trigger).caller_inputs(trigger, list(declared)))
    if not isinstance(root.version, WorkflowVersion):
        problem = "reaches the agent’s prompt, so a caller can ask for any of its tools"
        finding = UnsafeInput(digest(root.target.key), root, f"“{root.target}”", "message", problem)
        return [finding] if "message" in supplied else []
    # People edit their own names and profiles, so claims are no safer than inputs.
    supplied |= {VERIFIED} if trigger.identity_provider_id else set()
    found = _trace_inputs(
        root,
        {name: {name} for name in supplied},
        {each.target.key: each for each in dependencies},
        set(),
    )
    return list({each.id: each for each in found}.values())


def is_constrained(schema: Any) -> bool:
    """Whether the schema leaves a caller no free text."""
    if not isinstance(schema, dict):
        return False
    if "enum" in schema or "const" in schema:
        return True
    written = schema.get("type") or ["object", "array", "string"]
    types = {written} if isinstance(written, str) else set(written)
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    holds = {
        "file": False,
        "files": False,
        "string": _is_strict_pattern(schema.get("pattern", "")),
        "array": "prefixItems" not in schema and is_constrained(schema.get("items")),
        "object": is_closed and all(map(is_constrained, schema.get("properties", {}).values())),
    }
    return all(holds.get(each, True) for each in types)


def _is_strict_pattern(pattern: str) -> bool:
    """Whether it covers the whole value and lists the characters that it allows."""
    if re.search(r"\\[SWDP]|\[\^|\(\?[a-z]*m", pattern):
        return False
    bare = re.sub(r"\[(?:\\.|[^\]\\])*\]|\\.", "x", pattern)
    if "." in bare:
        return False
    while (ungrouped := re.sub(r"\([^()]*\)", "x", bare)) != bare:
        bare = ungrouped
    return all(each.startswith("^") and each.endswith("$") for each in bare.split("|"))


def _trace_inputs(
    dependency: Dependency, given: Taints, dependencies: Mapping[str, Dependency], visited: set[Any]
) -> Iterator[UnsafeInput]:
    assert isinstance(dependency.version, WorkflowVersion)
    definition, nested_keys = dependency.version.parsed, dependency.nested_keys
    inputs = {
        name: each
        for name, each in given.items()
        if not is_constrained(definition.inputs.get(name))
    }
    steps: dict[str, Set[str]] = {}
    errors: dict[str, Set[str]] = {}
    items: dict[str, Set[str]] = {}
    groups: dict[Place, Step] = {}
    for place, step in walk_steps(definition.steps):
        around = [group for at, group in groups.items() if place[: len(at)] == at]
        loops = [items[group.id] for group in around if group.for_each]
        scope: dict[str, Taints] = {"inputs": inputs, "steps": steps, "errors": errors}
        scope |= {"items": items, "item": {"": loops[-1] if loops else set()}}
        if step.for_each:
            items[step.id] = _inputs_read_in(step.for_each, scope)
            scope["item"] = {"": items[step.id]}
        if step.branches:
            groups[place] = step
        passed = {"arguments": step.arguments, "message": step.message, "values": step.values}
        passed["files"] = step.files
        for reference in references_in(passed):
            if problem := _describe_risk(step, reference):
                for source in sorted(_inputs_read_by(reference, scope)):
                    yield _unsafe_input(dependency, step, passed, reference, source, problem)
        key = dependency.version.bindings.get(step.calls, "")
        nested = dependencies.get(key) if key in nested_keys else None
        if nested and isinstance(nested.version, WorkflowVersion):
            nested = replace(nested, caller=dependency)
            yield from _trace_arguments(nested, step, scope, dependencies, visited)
        # A script, an agent or a workflow may hand back what it was given.
        read = _inputs_read_in(passed, scope)
        # A tool that is given a file may hand back what is in it.
        steps[step.id] = read if nested or step.kind != "tool" else read & {*definition.file_inputs}
        # An error may quote what the step was given.
        errors[step.id] = _inputs_read_in(step.templates(), scope)
        for group in around:
            steps[group.id] = steps[group.id] | steps[step.id]
            errors[group.id] = errors[group.id] | errors[step.id]


def _trace_arguments(
    nested: Dependency,
    step: Step,
    scope: Mapping[str, Taints],
    dependencies: Mapping[str, Dependency],
    visited: set[Any],
) -> Iterator[UnsafeInput]:
    for name, value in step.arguments.items():
        for source in sorted(_inputs_read_in(value, scope)):
            if (visit := (nested.target.key, len(nested.chain), name, source)) not in visited:
                visited.add(visit)
                yield from _trace_inputs(nested, {name: {source}}, dependencies, visited)


def _inputs_read_in(template: Any, scope: Mapping[str, Taints]) -> set[str]:
    return {
        each for reference in references_in(template) for each in _inputs_read_by(reference, scope)
    }


def _inputs_read_by(reference: Reference, scope: Mapping[str, Taints]) -> set[str]:
    def is_read(path: Path, root: str, name: str) -> bool:
        return all(mine in ("", theirs) for mine, theirs in zip((root, name), path, strict=False))

    return {
        source
        for path in reference.expression.reads
        for root, taints in scope.items()
        for name, sources in taints.items()
        if is_read(path, root, name)
        for source in sources
    }


def _describe_risk(step: Step, reference: Reference) -> str:
    """The end of a sentence on why this use of an input is unsafe. Empty if it is safe."""
    if step.kind == "agent":
        return "reaches an agent’s prompt"
    nodes = list(reference.expression.nodes())
    names = [
        *reference.place[1:],
        *(each["value"] for each in nodes if each["type"] == "key_val_pair"),
    ]
    words = {
        word.lower()
        for name in names
        for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    }
    words |= {word.removesuffix("s") for word in words}
    escape = reference.expression.escape
    if escape and escape != "url_encode" and reference.quoted:
        return f"stands between quotes, which undo those that {escape}() brings"
    if escape == "url_encode" or (escape and not words & ADDRESS_WORDS):
        return ""
    if step.kind == "code":
        return "reaches a script that calls tools" if step.tools else ""
    joins = any(each["type"] == "function_expression" and each["value"] == "join" for each in nodes)
    if joins or not reference.whole:
        return "is spliced into a longer string"
    if words & ADDRESS_WORDS:
        return "becomes a whole URL or path"
    return "becomes a whole query or command" if words & QUERY_WORDS else ""


def _unsafe_input(
    dependency: Dependency, step: Step, passed: Any, reference: Reference, source: str, problem: str
) -> UnsafeInput:
    for key in reference.place:
        passed = passed[key]
    field = ".".join(map(str, reference.place[1:] or reference.place))
    where = f"“{dependency.target}”, step “{step.id}”, field “{field}”"
    identity = digest(
        dependency.target.key, step.id, field, step.calls, step.code, step.tools, passed, source
    )
    return UnsafeInput(identity, dependency, where, source, problem, passed)
