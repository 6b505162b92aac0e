"""What a caller's message says, and what it answers to a question."""

import json
from dataclasses import dataclass
from typing import Any

from a2a import types
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict
from pydantic_core import from_json

from agents.conversations import MAX_MESSAGE_LENGTH
from approvals.models import Pause
from core.schemas.validation import schema_errors
from core.web.uploads import File
from triggers.a2a.models import MAX_ID_LENGTH

MAX_PARTS = 100
MAX_FAULT_LENGTH = 300


@dataclass(frozen=True)
class MessageContent:
    text: str  # the text parts, data parts as JSON, and the addresses of linked files
    data: list[Any]
    files: list[File]


def _check_message(message: types.Message) -> None:
    if message.role != types.Role.ROLE_USER:
        raise InvalidParamsError("A caller’s message has the role of the user.")
    for name in (message.message_id, message.context_id):
        if len(name) > MAX_ID_LENGTH or not name.isprintable():
            raise InvalidParamsError(f"An id is at most {MAX_ID_LENGTH} printable characters.")
    if len(message.parts) > MAX_PARTS:
        raise InvalidParamsError(f"A message may have at most {MAX_PARTS} parts.")


def read_message(message: types.Message) -> MessageContent:
    _check_message(message)
    pieces, data, files = [], [], []
    for part in message.parts:
        match part.WhichOneof("content"):
            case "text":
                pieces.append(part.text)
            case "data":
                data.append(_read_data_part(part))
                pieces.append(json.dumps(data[-1], ensure_ascii=False, sort_keys=True))
            case "raw":
                files.append(File(part.filename, part.raw, part.media_type))
                pieces.append(f"Attached: {part.filename or 'a file'}")
            case "url":
                # Not fetched here: that is a tool's job, under the agent's own settings.
                pieces.append(f"{part.filename or 'A file'} is at {part.url}")
            case _:
                raise InvalidParamsError("Each part needs text, data, or a file.")
    text = "\n\n".join(pieces)
    if not text.strip() or len(text) > MAX_MESSAGE_LENGTH:
        raise InvalidParamsError(f"A message has 1 to {MAX_MESSAGE_LENGTH:,} characters.")
    return MessageContent(text, data, files)


def read_answer(content: MessageContent, question: Pause) -> Any:
    """The message as an answer to `question`. Raises `InvalidParamsError` if it does not fit."""
    options, form = question.details.get("options"), question.details.get("form")
    if (options or form) and content.files:
        raise InvalidParamsError("This question takes no file.")
    if options:
        return _read_option(content, options)
    return _read_form_values(content, form) if form else content.text


def _read_option(content: MessageContent, options: list[str]) -> str:
    typed = content.data[0] if content.data else content.text
    typed = str(typed.get("answer") if isinstance(typed, dict) else typed)
    fitting = [each for each in options if each == typed] or [
        each for each in options if each.strip().casefold() == typed.strip().casefold()
    ]
    if len(fitting) != 1:
        raise InvalidParamsError(f"Answer with one of: {', '.join(options)}.")
    return fitting[0]


def _read_form_values(content: MessageContent, schema: dict[str, Any]) -> dict[str, Any]:
    try:
        values = content.data[0] if content.data else from_json(content.text, allow_inf_nan=False)
    except ValueError:
        values = None
    if len(content.data) > 1 or not isinstance(values, dict):
        raise InvalidParamsError("Answer with one object that fits the form, as data or as JSON.")
    if faults := schema_errors(values, schema):
        problems = (f"{each.json_path}: {each.message[:MAX_FAULT_LENGTH]}" for each in faults)
        raise InvalidParamsError(f"The answer does not fit the form. {'; '.join(problems)}")
    return values


def _read_data_part(part: types.Part) -> Any:
    try:
        return _with_whole_numbers(MessageToDict(part.data))
    except ValueError:
        raise InvalidParamsError("A number in a data part is too large.") from None


def _with_whole_numbers(value: Any) -> Any:
    """The protocol has only floats, and an id of 7.0 would reach a tool as such."""
    if isinstance(value, dict):
        return {name: _with_whole_numbers(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
