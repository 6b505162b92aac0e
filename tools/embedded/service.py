"""Typed functions as tools: the signature is the schema, and the docstring the description."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from tools.calls.context import Call, CallContext, ToolError
from tools.calls.results import Result
from tools.catalog import Tool

F = TypeVar("F", bound=Callable[..., Any])

# A model is told of no bound above this, as it would hardly reach it.
HIGHEST_BOUND_OFFERED = 1_000
NOT_OFFERED = {
    "additionalProperties",
    "format",
    "maxItems",
    "maxProperties",
    "maxLength",
    "minLength",
    "minimum",
    "title",
}


def _everywhere(context: CallContext) -> bool:
    return True


@dataclass(frozen=True)
class EmbeddedTool(Tool):
    offered: Callable[[CallContext], bool] = _everywhere

    def is_offered(self, context: CallContext) -> bool:
        return self.offered(context)

    @property
    def offered_schema(self) -> dict[str, Any]:
        return _shorten(self.input_schema)


@dataclass(frozen=True)
class Service:
    slug: str
    name: str
    description: str
    locked: bool = False  # every agent has it
    choosable: bool = True
    # Whether it has anything to offer to a call made here.
    offered: Callable[[CallContext], bool] = _everywhere
    tools: dict[str, EmbeddedTool] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"service:{self.slug}"

    def tool(
        self,
        title: str,
        *,
        read_only: bool = False,
        destructive: bool = False,
        idempotent: bool = False,
        open_world: bool = False,
        resumable: bool = False,
        only_asks: bool = False,
    ) -> Callable[[F], F]:
        """Add a function that takes a `Call` and its arguments, and returns JSON or a `Result`.

        One that waits for the network is `async`, so that it holds no thread meanwhile.
        """

        def add(function: F) -> F:
            parameters = _parameters(function)
            schema = parameters.model_json_schema(schema_generator=_WithoutTitles)
            del schema["title"]
            execute: Any = _execute_async if inspect.iscoroutinefunction(function) else _execute
            self.tools[function.__name__] = EmbeddedTool(
                toolset_key=self.key,
                prefix=self.slug,
                own_name=function.__name__,
                title=title,
                description=_description(function),
                input_schema=schema,
                execute=partial(execute, function, parameters),
                annotations={
                    "readOnlyHint": read_only,
                    "destructiveHint": destructive,
                    "idempotentHint": idempotent or read_only,
                    "openWorldHint": open_world,
                },
                locked=self.locked,
                choosable=self.choosable,
                resumable=resumable,
                only_asks=only_asks,
                offered=self.offered,
            )
            return function

        return add


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _description(function: Callable[..., Any]) -> str:
    paragraphs = (inspect.getdoc(function) or "").split("\n\n")
    return "\n\n".join(" ".join(each.split()) for each in paragraphs)


def _parameters(function: Callable[..., Any]) -> type[BaseModel]:
    _call, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _shorten(schema: dict[str, Any]) -> dict[str, Any]:
    """Leave out what is sent with every request and does not help a model to fill in a call."""
    short = {key: value for key, value in schema.items() if key not in NOT_OFFERED}
    if short.get("format") == "artifact":
        del short["format"]
    if not short.get("default", True):
        del short["default"]
    if short.get("maximum", 0) > HIGHEST_BOUND_OFFERED:
        del short["maximum"]
    for key in short.keys() & {"properties", "$defs"}:
        short[key] = {name: _shorten(each) for name, each in short[key].items()}
    if "items" in short:
        short["items"] = _shorten(short["items"])
    match [_shorten(each) for each in short.pop("anyOf", []) if each.get("type") != "null"]:
        case []:
            return short
        case [only]:
            return only | short
        case branches if all(each.get("type") == "array" for each in branches):
            return {"type": "array", "items": {}} | short
        case branches:
            arrays = [each for each in branches if each.get("type") == "array"]
            others = [each for each in branches if each not in arrays]
            merged = [{"type": "array", "items": {}}] if arrays[1:] else arrays
            return {"anyOf": merged + others} | short


def _execute(function: Callable[..., Any], parameters: type[BaseModel], call: Call) -> Result:
    return _as_result(function(call, **_parse_arguments(parameters, call)))


async def _execute_async(
    function: Callable[..., Any], parameters: type[BaseModel], call: Call
) -> Result:
    return _as_result(await function(call, **_parse_arguments(parameters, call)))


def _parse_arguments(parameters: type[BaseModel], call: Call) -> dict[str, Any]:
    try:
        return dict(parameters.model_validate(call.arguments))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ToolError(f"Invalid arguments. {place}: {fault['msg']}") from None


def _as_result(answer: Any) -> Result:
    return answer if isinstance(answer, Result) else Result.of(answer)
