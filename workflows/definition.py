"""A workflow's definition in the shape of its YAML, and the check of a caller's inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from jsonschema.exceptions import best_match
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from core.errors import Refused
from core.schemas.validation import schema_errors
from tools.calls.arguments import shape_error
from tools.resources.models import Kind
from workflows.references import Place
from workflows.values import BadReference, Budget

MAX_STEPS = 100
MAX_GROUP_DEPTH = 4
MAX_AT_ONCE = 20
MAX_ATTEMPTS = 10
MAX_RETRY_SECONDS = 86_400
MAX_STEP_APPROVERS = 20
MAX_INPUTS = 50
MAX_DEFINITION_WEIGHT = 500_000
MAX_FAULTS_NAMED = 20

RUN_CODE = "code-execution_execute"
# The argument that names the datastore, filestore or knowledge base of their services' tools.
RESOURCE = "resource"
# An input of these types is given as an artifact's id, or a list of them.
FILE_SCHEMAS: dict[str, dict[str, Any]] = {
    "file": {"type": "string", "format": "artifact"},
    "files": {"type": "array", "items": {"type": "string", "format": "artifact"}},
}

_PLAIN_WORDS = {
    "extra_forbidden": "This key is not known here.",
    "missing": "This key is missing.",
    "model_type": "Expected keys and values.",
    "dict_type": "Expected keys and values.",
    "list_type": "Expected a list.",
    "string_type": 'Expected text. A reference needs quotes around it: "{{ inputs.name }}".',
}
_KEYS_OF_KIND = {
    "tool": {"arguments"},
    "agent": {"message", "files", "output_schema"},
    "code": {"values", "tools"},
    "wait": set(),
    "steps": {"otherwise"},
}
CALLING_KINDS = ("tool", "agent", "code")

_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


@dataclass(frozen=True)
class Fault:
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.place else self.message

    @property
    def path(self) -> str:
        return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in self.place)[1:]

    @property
    def is_unknown_key(self) -> bool:
        return self.message == _PLAIN_WORDS["extra_forbidden"]


class BadDefinition(Refused):
    def __init__(self, fault: Fault, *others: Fault) -> None:
        super().__init__(str(fault))
        self.fault, self.faults = fault, (fault, *others)


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def treat_empty_as_left_out(cls, written: Any) -> Any:
        if isinstance(written, dict):
            return {key: value for key, value in written.items() if value is not None}
        return written


class Retry(StrictModel):
    attempts: int = Field(default=3, ge=1, le=MAX_ATTEMPTS)  # the first included
    seconds: float = Field(
        default=1, ge=0, le=MAX_RETRY_SECONDS
    )  # the first pause, which then doubles


class Step(StrictModel):
    id: str
    for_each: str = ""
    at_once: int = Field(1, ge=1, le=MAX_AT_ONCE)
    condition: str = Field("", alias="if")
    on_error: Annotated[Literal["fail", "continue"], _AnyCase] = "fail"
    retry: Retry | None = None
    approvers: list[Annotated[str, _AnyCase]] = Field([], max_length=MAX_STEP_APPROVERS)
    approval: Annotated[Literal["none", "required", "public"], _AnyCase] = "none"

    tool: str | None = None
    arguments: dict[str, JsonValue] = {}

    agent: str | None = None
    message: str = ""
    files: list[str] = []  # references, each to a file or a list of files
    output_schema: dict[str, JsonValue] = {}  # with one, the step's value is such an object

    code: str | None = None
    values: dict[str, JsonValue] = {}  # the script's variables
    tools: list[str] = []  # all that the script may call

    # A number is kept, so that the editor can say in place that it lacks its unit.
    wait: str | None = Field(None, coerce_numbers_to_str=True)

    steps: list["Step"] | None = None
    otherwise: list["Step"] = Field([], alias="else")

    @model_validator(mode="after")
    def has_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KEYS_OF_KIND) != 1:
            raise ValueError("A step has exactly one of tool, agent, code, wait and steps")
        for kind, keys in _KEYS_OF_KIND.items():
            if kind != self.kind and (strays := [key for key in keys if getattr(self, key)]):
                stray = Step.model_fields[min(strays)].alias or min(strays)
                raise ValueError(f"Only a step with “{kind}” has “{stray}”")
        if self.kind not in CALLING_KINDS and (
            self.retry or self.approvers or self.approval != "none"
        ):
            raise ValueError("Only a tool, agent or code step has retry, approval and approvers")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KEYS_OF_KIND if getattr(self, kind) is not None)

    @property
    def calls(self) -> str:
        """The public name of the tool that carries it out. Empty for a wait or a group."""
        names = {"tool": self.tool or "", "agent": f"agent_{self.agent}", "code": RUN_CODE}
        return names.get(self.kind, "")

    @property
    def makes_calls(self) -> bool:
        """Whether it is a script, an agent or a workflow, whose call has others within it."""
        return self.kind != "tool" or self.calls.startswith("workflow_")

    @property
    def asks(self) -> bool:
        return self.approval != "none" or bool(self.approvers)

    @property
    def branches(self) -> dict[str, list["Step"]]:
        """A group's lists of steps, by their keys."""
        return {} if self.steps is None else {"steps": self.steps, "else": self.otherwise}

    @property
    def tool_names(self) -> list[str]:
        return [self.calls, *self.tools]

    def templates(self) -> dict[str, Any]:
        """Its parts that may hold references. Code is not one of them."""
        return {
            "for_each": self.for_each,
            "if": self.condition,
            "arguments": self.arguments,
            "message": self.message,
            "files": self.files,
            "values": self.values,
            "wait": self.wait or "",
        }


def walk_steps(steps: Sequence[Step], place: Place = ("steps",)) -> Iterator[tuple[Place, Step]]:
    """Each step with its place, in written order: a group, and then the steps in it."""
    for index, step in enumerate(steps):
        yield (*place, index), step
        for key, branch in step.branches.items():
            yield from walk_steps(branch, (*place, index, key))


def steps_in_scope(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps that run once when `steps` do: all but those inside a loop."""
    for step in steps:
        yield step
        for branch in () if step.for_each else step.branches.values():
            yield from steps_in_scope(branch)


def without_samples(content: dict[str, Any]) -> dict[str, Any]:
    """What a builder vouches for. Samples are kept from results, so outsiders may write them."""
    return {key: value for key, value in content.items() if key != "samples"}


class Definition(StrictModel):
    inputs: dict[str, dict[str, JsonValue]] = Field(default={}, max_length=MAX_INPUTS)
    steps: list[Step] = Field(default=[], max_length=MAX_STEPS)
    output: JsonValue = None
    # What a test may use in place of a write's result, by tool name.
    samples: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def is_within_limits(self) -> Self:
        places = [place for place, _ in walk_steps(self.steps)]
        if len(places) > MAX_STEPS:
            raise ValueError(f"A workflow has at most {MAX_STEPS} steps, those in groups included")
        if any(len(place) // 2 > MAX_GROUP_DEPTH + 1 for place in places):
            raise ValueError(f"Groups may be nested at most {MAX_GROUP_DEPTH} deep")
        return self

    @property
    def all_steps(self) -> list[Step]:
        return [step for _, step in walk_steps(self.steps)]

    @property
    def calling_steps(self) -> list[Step]:
        return [step for step in self.all_steps if step.kind in CALLING_KINDS]

    @property
    def input_schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: json_schema_of(each) for name, each in self.inputs.items()},
            "required": [name for name, schema in self.inputs.items() if "default" not in schema],
            "additionalProperties": False,
        }

    @property
    def file_inputs(self) -> list[str]:
        return [name for name, each in self.inputs.items() if str(each.get("type")) in FILE_SCHEMAS]

    @property
    def tool_names(self) -> list[str]:
        names = (name for step in self.calling_steps for name in step.tool_names)
        return list(dict.fromkeys(names))

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


def json_schema_of(declared: dict[str, Any]) -> dict[str, Any]:
    """An input's declaration as JSON Schema, which has no type for files."""
    return declared | FILE_SCHEMAS.get(str(declared.get("type")), {})


def resource_kind(tool_name: str) -> Kind | None:
    service = tool_name.partition("_")[0].replace("-", "_")
    return Kind(service) if service in Kind.values else None


def parse_definition(written: Any) -> Definition:
    """Raises `BadDefinition` only for a wrong shape, so that an unfinished draft can be kept."""
    try:
        Budget(MAX_DEFINITION_WEIGHT).weigh(written)
    except BadReference:
        raise BadDefinition(Fault((), "This workflow is too large.")) from None
    if not isinstance(written, dict):
        raise BadDefinition(Fault((), "Expected the keys inputs, steps and output."))
    if fault := shape_error(written):
        raise BadDefinition(Fault((), fault.replace("The arguments", "The values")))
    try:
        return Definition.model_validate(written)
    except ValidationError as error:
        raise BadDefinition(*shape_faults(error)) from None


def shape_faults(error: ValidationError) -> Iterator[Fault]:
    # A misspelt key is also a missing one; the spelling is what to show first.
    for each in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
        message = _PLAIN_WORDS.get(each["type"], each["msg"].removeprefix("Value error, ") + ".")
        yield Fault(each["loc"], message)


class BadInputs(Refused):
    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {message}" for name, message in fields.items()))
        self.fields = fields


def validate_inputs(definition: Definition, given: Any) -> dict[str, Any]:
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
        if error := best_match(schema_errors(value, json_schema_of(schema))):
            faults[name] = error.message[:300] + "."
    if faults:
        raise BadInputs(faults)
    return inputs
