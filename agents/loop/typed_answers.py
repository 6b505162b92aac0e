"""Answers that fit an output schema: asking for one, asking again, and showing it."""

import json
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from agents.llm.messages import Message, Reply, Retrying, TextDelta, TurnEvent, UserMessage
from agents.no_model.result_markdown import result_as_markdown
from core.schemas.output import WrongAnswer, read_answer
from core.stages import in_thread

MAX_ANSWERS = 3

Schema = dict[str, Any]


def answer_instructions(schema: Schema) -> str:
    return (
        "When you are done with any tools, reply with one JSON object and nothing else. "
        "Never make up a value. If you cannot give one that is required, say why in words instead. "
        f"The object must fit this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
    )


def with_corrections(messages: Iterable[Message], schema: Schema) -> Iterator[Message]:
    """The messages of an unfinished run, with what is wrong after each of its answers."""
    for message in messages:
        yield message
        if isinstance(message, Reply) and not message.calls:
            try:
                read_answer(message.text, schema)
            except WrongAnswer as fault:
                yield UserMessage(
                    f"[That answer does not fit the JSON Schema. {fault} "
                    "Reply again, with only the JSON object.]",
                    is_correction=True,
                )


async def with_shown_answer(
    events: AsyncGenerator[TurnEvent, None], schema: Schema, is_last_try: bool
) -> AsyncGenerator[TurnEvent, None]:
    """The events of a turn, where people get the checked answer laid out, and not its JSON."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Reply):
                yield await in_thread(_event_to_show, event, schema, is_last_try)
            if not isinstance(event, TextDelta):
                yield event


def _event_to_show(reply: Reply, schema: Schema, is_last_try: bool) -> TurnEvent:
    if reply.calls:
        return TextDelta(reply.text)
    try:
        return TextDelta(result_as_markdown(json.dumps(read_answer(reply.text, schema))))
    except WrongAnswer:
        # Its last words may say why it could not answer.
        return (
            TextDelta(reply.text)
            if is_last_try
            else Retrying("Its answer did not fit the output schema.")
        )
