"""Fits a history into a model's context. Sizes are in bytes, since every tokenizer differs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agents.llm.messages import (
    CallResult,
    Message,
    PicturesRefused,
    Reply,
    ToolOffer,
    UserMessage,
    has_pictures,
    is_request,
)
from core.json_values import as_text

BYTES_PER_TOKEN = 3  # English prose has about four, JSON and code about three
MAX_REPLY_TOKENS = 16_000
MESSAGE_OVERHEAD_BYTES = 60
OLD_RESULT_BYTES = 600
SHORTEST_TEXT_BYTES = 120
# Providers count an upright page of 1,568 pixels as 1,000 to 2,400 tokens.
PICTURE_BYTES = 2_500 * BYTES_PER_TOKEN

LEFT_OUT = UserMessage("[Earlier parts of this conversation were left out to fit the context.]")
PICTURES_LEFT_OUT = "\n[Its pictures were left out to fit the context.]"
_CUT = "\n[… shortened to fit the context …]\n"

# A user's message, or a reply with the results of its calls. It is kept or dropped whole.
Step = list[Message]


def reply_tokens(context_tokens: int) -> int:
    return min(context_tokens // 4, MAX_REPLY_TOKENS)


def prompt_bytes(context_tokens: int) -> int:
    return (context_tokens - reply_tokens(context_tokens)) * BYTES_PER_TOKEN


def byte_size(value: Any) -> int:
    return len(_to_bytes(value))


def history_size(history: Sequence[Message]) -> int:
    return sum(_message_size(message) for message in history)


def frame_size(instructions: str, tools: Sequence[ToolOffer]) -> int:
    """About what a prompt holds beside its history."""
    return byte_size([instructions, [(t.name, t.description, t.input_schema) for t in tools]])


def fit_history(history: Sequence[Message], room: int) -> list[Message]:
    """Drop old pictures, shorten old results, then drop old steps, until the history fits `room`.

    The latest user message and the latest step stay. They are shortened only if they alone are
    too large, and then far enough to leave room for what led up to them. Raises
    `PicturesRefused` if their pictures would crowd out their text.
    """
    if history_size(history) <= room:
        return list(history)
    room -= _message_size(LEFT_OUT)
    steps = _split_into_steps(history)
    asked = [index for index, step in enumerate(steps) if is_request(step[0])]
    kept = {*asked[-1:], len(steps) - 1}
    older = [index for index in range(len(steps)) if index not in kept]

    latest = [message for index in kept for message in steps[index]]
    if (pictures := sum(map(_pictures_size, latest))) > max(room * 3 // 4, 0):
        raise PicturesRefused("The pictures do not fit the model's context.")
    for index in older:
        if has_pictures(steps[index]) and sum(map(history_size, steps)) > room:
            steps[index] = [_without_pictures(message) for message in steps[index]]
    if history_size(latest) > room:
        earlier = sum(history_size(steps[index]) for index in older)
        limit = _limit_that_fits(latest, room - min(earlier, (room - pictures) // 4))
        for index in kept:
            steps[index] = _shorten_texts(steps[index], limit)

    excess = sum(map(history_size, steps)) - room
    for shrink in (_shorten_results, _shorten_or_drop):
        for index in older:
            if excess > 0:
                smaller = shrink(steps[index], excess)
                excess -= history_size(steps[index]) - history_size(smaller)
                steps[index] = smaller
    fitted = [message for step in steps for message in step]
    return fitted if all(steps) else [LEFT_OUT, *fitted]


def _split_into_steps(history: Sequence[Message]) -> list[Step]:
    steps: list[Step] = []
    for message in history:
        if isinstance(message, CallResult) and steps:
            steps[-1].append(message)
        else:
            steps.append([message])
    return steps


def _without_pictures(message: Message) -> Message:
    if isinstance(message, Reply) or not message.pictures:
        return message
    return replace(message, text=message.text + PICTURES_LEFT_OUT, pictures=())


def _pictures_size(message: Message) -> int:
    return 0 if isinstance(message, Reply) else len(message.pictures) * PICTURE_BYTES


def _shorten_results(step: Step, excess: int) -> Step:
    results = step[1:]
    limit = _limit_that_fits(results, history_size(results) - excess)
    return [step[0], *_shorten_texts(results, max(limit, OLD_RESULT_BYTES))]


def _shorten_or_drop(step: Step, excess: int) -> Step:
    room = history_size(step) - excess
    shorter = _shorten_texts(step, max(_limit_that_fits(step, room), OLD_RESULT_BYTES))
    return shorter if history_size(shorter) <= room else []


def _limit_that_fits(messages: Sequence[Message], room: int) -> int:
    """The largest size for each text at which the messages fit, if there is one."""
    low, high = SHORTEST_TEXT_BYTES, room
    while low < high:
        middle = (low + high + 1) // 2
        if history_size(_shorten_texts(messages, middle)) <= room:
            low = middle
        else:
            high = middle - 1
    return low


def _shorten_texts(messages: Sequence[Message], limit: int) -> list[Message]:
    return [
        _shorten_reply(message, limit)
        if isinstance(message, Reply)
        else replace(message, text=_clip_middle(message.text, limit))
        for message in messages
    ]


def _shorten_reply(reply: Reply, limit: int) -> Reply:
    if _message_size(reply) <= limit:
        return reply
    calls = tuple(
        call
        if byte_size(call.arguments) <= limit
        else replace(call, arguments={"shortened": _clip_middle(call.arguments, limit)})
        for call in reply.calls
    )
    # What the provider signed no longer matches, so it goes.
    return Reply(_clip_middle(reply.text, limit), calls)


def _clip_middle(value: Any, limit: int) -> str:
    """Keep both ends: a question, or the name of an artifact, is often the last thing said."""
    data = _to_bytes(value)
    if len(data) <= limit:
        return data.decode()
    tail = (limit - byte_size(_CUT)) // 3
    return data[: 2 * tail].decode(errors="ignore") + _CUT + data[-tail:].decode(errors="ignore")


def _message_size(message: Message) -> int:
    text = _to_bytes(message.text)
    # Many tokenizers spend a token on each digit, and Ollama would cut what does not fit.
    digits = len(text) - len(text.translate(None, b"0123456789"))
    size = MESSAGE_OVERHEAD_BYTES + len(text) + digits * (BYTES_PER_TOKEN - 1)
    if isinstance(message, Reply):
        for call in message.calls:
            size += MESSAGE_OVERHEAD_BYTES + byte_size(call.name) + byte_size(call.arguments)
        if message.provider_state:
            return max(size, byte_size(message.provider_state))  # it repeats the text and calls
    return size + _pictures_size(message)


def _to_bytes(value: Any) -> bytes:
    return as_text(value).encode(errors="replace")
