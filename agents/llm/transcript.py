"""Translates a history into pydantic-ai's messages, and its response into a reply."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from agents.llm.messages import CallResult, Message, Picture, Reply, RequestedCall, UserMessage

# Providers refuse an empty message, and some refuse turns that do not alternate.
NO_REPLY = "[No reply was given.]"
NO_MESSAGE = "[No message.]"
NO_OUTPUT = "[No output.]"
NO_RESULT = "The call was interrupted, and its outcome is unknown."

_LEGAL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_ID_LENGTH = 9  # the only length that Mistral takes
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def requested_calls(history: Sequence[Message]) -> list[RequestedCall]:
    return [call for message in history if isinstance(message, Reply) for call in message.calls]


def to_messages(
    history: Sequence[Message], aliases: Mapping[str, str], origin: str, signed: bool = True
) -> list[ModelMessage]:
    """Alternating messages, first and last a request, with a result for every call.

    `origin` names the model that will read them. Without `signed`, its reasoning is left out.
    """
    messages: list[ModelMessage] = []
    for message in _convert_messages(history, aliases, origin, signed):
        after_request = bool(messages) and isinstance(messages[-1], ModelRequest)
        if isinstance(message, ModelRequest) and after_request:
            messages.append(ModelResponse([TextPart(NO_REPLY)]))
        elif isinstance(message, ModelResponse) and not after_request:
            messages.append(_user_request(NO_MESSAGE))
        messages.append(message)
    if not messages or isinstance(messages[-1], ModelResponse):
        messages.append(_user_request(NO_MESSAGE))
    return messages


def _convert_messages(
    history: Sequence[Message], aliases: Mapping[str, str], origin: str, signed: bool
) -> Iterator[ModelMessage]:
    used_ids: set[str] = set()
    for index, message in enumerate(history):
        if isinstance(message, UserMessage):
            yield _user_request(
                message.text if message.text.strip() else NO_MESSAGE, message.pictures
            )
        elif isinstance(message, Reply) and (message.calls or message.text.strip()):
            received = _stored_response(message, origin) if signed else None
            response = _to_response(message, received, aliases, origin, used_ids)
            yield response
            if calls := response.tool_calls:
                following = iter(history[index + 1 : index + 1 + len(calls)])
                yield ModelRequest([_tool_return(call, next(following, None)) for call in calls])


def _user_request(text: str, pictures: Sequence[Picture] = ()) -> ModelRequest:
    shown = [part for each in pictures for part in (f"\n[{each.label}]", _as_image(each))]
    return ModelRequest([UserPromptPart([text, *shown] if shown else text)])


def _as_image(picture: Picture) -> BinaryContent:
    return BinaryContent(picture.content, media_type=picture.media_type)


def _tool_return(call: ToolCallPart, result: Message | None) -> ToolReturnPart:
    text: Any = NO_RESULT
    failed = True
    if isinstance(result, CallResult):
        text, failed = result.text if result.text.strip() else NO_OUTPUT, result.is_error
        if result.pictures:
            text = [text, *map(_as_image, result.pictures)]
    return ToolReturnPart(
        call.tool_name, text, call.tool_call_id, outcome="failed" if failed else "success"
    )


def _to_response(
    reply: Reply,
    received: ModelResponse | None,
    aliases: Mapping[str, str],
    origin: str,
    used_ids: set[str],
) -> ModelResponse:
    response = received or ModelResponse(
        [TextPart(reply.text), *(ToolCallPart(call.name) for call in reply.calls)]
    )
    calls = iter(reply.calls)
    parts: list[ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            call = next(calls)
            arguments = call.arguments
            # A provider gets its own ids back as they were, whatever they look like.
            call_id = part.tool_call_id if received else ""
            if not call_id or call_id in used_ids:
                is_kimi = call_id.startswith("functions.") or "kimi" in origin.lower()
                form = _MISTRAL_ID if "mistral" in origin.lower() else _LEGAL_ID
                call_id = (
                    _kimi_id(aliases[call.name], used_ids)
                    if is_kimi
                    else _unused_id(call.id, used_ids, form)
                )
            used_ids.add(call_id)
            part = ToolCallPart(
                tool_name=aliases[call.name],
                args=arguments if isinstance(arguments, dict) else {"INVALID_JSON": arguments},
                tool_call_id=call_id,
                id=part.id,
                provider_name=part.provider_name,
                provider_details=part.provider_details,
            )
        if not isinstance(part, TextPart) or part.content.strip():
            parts.append(part)
    return replace(response, parts=parts)


def _stored_response(reply: Reply, origin: str) -> ModelResponse | None:
    """The provider's own form of a reply. Its signatures mean nothing to any other model."""
    state = reply.provider_state
    if not isinstance(state, dict) or state.get("origin") != origin:
        return None
    try:
        [response] = ModelMessagesTypeAdapter.validate_python([state.get("response")])
    except ValidationError:  # stored by another version of the library
        return None
    if not isinstance(response, ModelResponse) or len(response.tool_calls) != len(reply.calls):
        return None
    # A reply that was cut off has a note added, and may be nothing but reasoning without it.
    return response if _text_of(response) == reply.text else None


def _text_of(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def _kimi_id(alias: str, used_ids: set[str]) -> str:
    """Kimi reads a call's name from its id, and copies the form of the ids that it sees."""
    ids = (f"functions.{alias}:{number}" for number in count(len(used_ids)))
    return next(each for each in ids if each not in used_ids)


def _unused_id(wanted: str, used_ids: set[str], form: re.Pattern[str] = _LEGAL_ID) -> str:
    while wanted in used_ids or not form.fullmatch(wanted):
        wanted = hashlib.sha256(f"{len(used_ids)} {wanted!r}".encode()).hexdigest()[:_ID_LENGTH]
    used_ids.add(wanted)
    return wanted


def to_reply(
    response: ModelResponse, history: Sequence[Message], aliases: Mapping[str, str], origin: str
) -> Reply:
    public_names = {alias: name for name, alias in aliases.items()}
    used_ids = {call.id for call in requested_calls(history)}
    calls = tuple(
        RequestedCall(
            id=_unused_id(part.tool_call_id or "", used_ids),
            name=public_names.get(part.tool_name, part.tool_name),
            arguments=_parse_arguments(part.args),
        )
        for part in response.tool_calls
    )
    state = None
    if (
        any(isinstance(part, ThinkingPart) or part.provider_details for part in response.parts)
        or "reasoning_details" in (response.provider_details or {})
        or [call.id for call in calls] != [part.tool_call_id for part in response.tool_calls]
    ):
        [stored] = ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
        state = {"origin": origin, "response": stored}
    usage = response.usage
    return Reply(_text_of(response), calls, state, usage.input_tokens, usage.output_tokens)


def _parse_arguments(sent: str | dict[str, Any] | None) -> Any:
    if not isinstance(sent, str):
        return sent or {}
    try:
        parsed = json.loads(sent.strip() or "{}")
        # Python reads NaN and half a surrogate pair, which no server or database would.
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return sent
    return {} if parsed is None else parsed if isinstance(parsed, dict) else sent
