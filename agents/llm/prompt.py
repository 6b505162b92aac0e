"""Assembles one request: instructions, tools as the provider takes them, and what history fits."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import InstructionPart, ModelMessage
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from agents.llm import context_window, tool_names, transcript
from agents.llm.messages import (
    Message,
    ModelError,
    ModelSettings,
    ToolOffer,
    UserMessage,
    has_pictures,
)
from agents.llm.providers import adapted_schema, base_url, model_for, vendor_of
from agents.llm.schemas import acceptable_schema, described_schema, with_types_first

MAX_DESCRIPTION_CHARACTERS = 8_000
MAX_SCHEMA_CHARACTERS = 60_000
MIN_HISTORY_BYTES = 600
CACHED_TOOLS = 4_096


@dataclass(frozen=True)
class RetryAdjustments:
    """How the next attempt differs from the first, after the failures so far."""

    history_bytes: int | None = None
    described: frozenset[str] = frozenset()  # aliases whose schemas go in words
    unsigned: bool = False  # earlier reasoning is left out
    notice: str = ""  # why the model is asked again


@dataclass(frozen=True)
class Prompt:
    model: Model
    origin: str
    aliases: dict[str, str]
    messages: list[ModelMessage]
    parameters: ModelRequestParameters
    history_bytes: int
    has_pictures: bool

    @property
    def offered(self) -> list[str]:
        return [tool.name for tool in self.parameters.function_tools]


def build_prompt(
    settings: ModelSettings,
    instructions: str,
    history: Sequence[Message],
    tools: Sequence[ToolOffer],
    adjustments: RetryAdjustments,
) -> Prompt:
    """Raises `ModelError` if the instructions and tools leave no room for the history."""
    model = model_for(settings)
    offers = {tool.name: tool for tool in tools}
    called = (call.name for call in transcript.requested_calls(history))
    aliases = tool_names.tool_aliases([*offers, *called], settings.provider)
    definitions = []
    notice = [UserMessage(adjustments.notice)] if adjustments.notice else []
    room = context_window.prompt_bytes(settings.context_size) - context_window.byte_size(
        instructions
    )
    for name, tool in offers.items():
        definition, size = _tool_definition(
            settings,
            aliases[name],
            tool.description or tool.title,
            json.dumps(tool.input_schema),
            aliases[name] in adjustments.described,
        )
        definitions.append(definition)
        room -= size
    if room < MIN_HISTORY_BYTES:
        remedy = "choose a model with a larger context"
        if vendor_of(settings) == "ollama":
            remedy = "raise Ollama's OLLAMA_CONTEXT_LENGTH and check the model's context size"
        raise ModelError(
            f"The agent's instructions and {len(offers)} tools leave no room for a conversation in "
            f"the model's context of {settings.context_size:,} tokens. Select fewer tools, "
            f"shorten the instructions, or {remedy}."
        )
    fitted = context_window.fit_history(
        history, min(room, adjustments.history_bytes or room) - context_window.history_size(notice)
    )
    origin = f"{settings.provider} {settings.model} {base_url(settings).rpartition('@')[2]}"
    parameters = ModelRequestParameters(
        function_tools=definitions,
        instruction_parts=[InstructionPart(instructions)] if instructions.strip() else None,
    )
    messages = transcript.to_messages(
        [*fitted, *notice], aliases, origin, signed=not adjustments.unsigned
    )
    size = context_window.history_size(fitted)
    return Prompt(model, origin, aliases, messages, parameters, size, has_pictures(fitted))


@lru_cache(maxsize=CACHED_TOOLS)
def _tool_definition(
    settings: ModelSettings, alias: str, description: str, schema_json: str, described: bool
) -> tuple[ToolDefinition, int]:
    schema = json.loads(schema_json)
    sent = described_schema(schema)
    if not described and len(schema_json) <= MAX_SCHEMA_CHARACTERS:
        with suppress(UserError, RecursionError, TypeError, AttributeError):
            adapted = adapted_schema(settings, acceptable_schema(schema, settings.provider))
            sent = with_types_first(adapted)
    description = description[:MAX_DESCRIPTION_CHARACTERS]
    definition = ToolDefinition(
        name=alias, description=description, parameters_json_schema=sent, strict=False
    )
    size = (
        context_window.byte_size([alias, description, sent]) + context_window.MESSAGE_OVERHEAD_BYTES
    )
    return definition, size
