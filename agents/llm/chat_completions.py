"""Corrects how OpenAI-compatible servers stream Chat Completions. This is slow to import.

Each correction goes by what arrives, not by the server's address, so it also works behind a proxy.
"""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from openai.types.chat import ChatCompletionChunk, ChatCompletionMessageParam
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.usage import RequestUsage

# OpenRouter's form of reasoning, which holds the signatures of the model behind it.
DETAILS = "reasoning_details"

_FINISH_REASONS: dict[str, Any] = {
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens", "max_output_tokens"), "length"),
    "sensitive": "content_filter",
}


class CompatibleModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _CompatibleStream

    def _map_model_response(self, message: ModelResponse) -> ChatCompletionMessageParam | None:
        mapped: Any = super()._map_model_response(message)
        if mapped and (details := (message.provider_details or {}).get(DETAILS)):
            mapped.pop("reasoning", None)  # the same text, without its signature
            mapped[DETAILS] = details
        return mapped


class _CompatibleStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls: list[_StreamedCall] = []
        details: list[dict[str, Any]] = []
        async for chunk in super().validate_chunks():
            for choice in (chunk.choices or [])[:1]:
                for delta in getattr(choice.delta, "tool_calls", None) or []:
                    _assign_to_call(delta, calls)
                for detail in getattr(choice.delta, DETAILS, None) or []:
                    _add_detail(detail, details)
                # OpenRouter may say "tool_calls" where the model behind it hit its limit.
                native = str(getattr(choice, "native_finish_reason", "")).lower()
                if _FINISH_REASONS.get(native) == "length":
                    choice.finish_reason = "length"
                elif choice.finish_reason in _FINISH_REASONS:
                    choice.finish_reason = _FINISH_REASONS[choice.finish_reason]
            if chunk.usage:
                # Some servers repeat the totals so far in each chunk, which the library would add.
                self._usage = RequestUsage()
            yield chunk
            if chunk.usage:
                _complete_usage(self._usage, chunk.usage.total_tokens or 0)
        if details:
            self.provider_details = {**(self.provider_details or {}), DETAILS: details}


def _complete_usage(usage: RequestUsage, total: int) -> None:
    """Gemini and Grok count reasoning in the total alone. DeepSeek and Kimi name a cache hit."""
    usage.output_tokens = max(usage.output_tokens, total - usage.input_tokens)
    hits = (usage.details.get(name, 0) for name in ("prompt_cache_hit_tokens", "cached_tokens"))
    usage.cache_read_tokens = max(usage.cache_read_tokens, *hits)


@dataclass(eq=False)
class _StreamedCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        try:
            return isinstance(json.loads("".join(self.arguments)), dict)
        except ValueError:
            return False


def _assign_to_call(delta: ChoiceDeltaToolCall, calls: list[_StreamedCall]) -> None:
    """Give the delta its call's own index. Some servers number every call 0, or none at all."""
    name = delta.function.name if delta.function else None
    candidates = [each for each in reversed(calls) if delta.index in (each.index, None)]
    call = next((each for each in candidates if delta.id and each.id == delta.id), None)
    if call is None and candidates:
        latest = candidates[0]
        begins_another = name and latest.name and ((delta.id and latest.id) or latest.is_whole())
        call = None if begins_another else latest
    if call is None:
        call = _StreamedCall(delta.index, delta.id)
        calls.append(call)
    delta.index = calls.index(call)
    delta.id = call.id = call.id or delta.id
    if delta.function:
        if name == call.name:  # repeated with each piece of the arguments
            delta.function.name = None
        call.name += delta.function.name or ""
        call.arguments.append(delta.function.arguments or "")


def _add_detail(piece: dict[str, Any], details: list[dict[str, Any]]) -> None:
    """Join the pieces of one block of text, as its signature covers the whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    last = details[-1] if details else {}
    is_same_block = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if key and is_same_block and not last.get("signature"):
        text = (last.get(key) or "") + (piece.get(key) or "")
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(dict(piece))
