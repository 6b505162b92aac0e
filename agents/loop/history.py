"""The messages that a model is shown, rebuilt from turns and call records.

Each call gets a result here by construction, so a stopped or failed run leaves a history that
providers accept.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agents.llm.messages import FILTERED, CallResult, Message, Reply, RequestedCall, UserMessage
from runs.models import Event, Run, Turn
from tools.artifacts import ID, artifact_reference
from tools.models import ToolCall

# Older runs would not fit any context, so they are not even read.
MAX_EARLIER_RUNS = 200

NOT_MADE = "The run ended before this call was made."
STOPPED = "[The reply was stopped here.]"
FAILED = "[The reply broke off here.]"
WITHHELD = "[This text was left out, as the provider's content filter stopped the reply to it.]"
_SAVED_FILE = re.compile(rf'^\[Saved as artifact ".*" \(id ({ID})\)', re.MULTILINE)


def stored_reply(turn: Turn) -> Reply:
    calls = tuple(RequestedCall(**each) for each in turn.reply["calls"])
    return Reply(**turn.reply | {"calls": calls})


def call_key(turn: Turn, index: int) -> str:
    return f"{turn.key}.{index}"


def user_message(run: Run) -> UserMessage:
    return message_with_files(run.input["message"], run.input["attachments"])


def message_with_files(text: str, files: Sequence[Mapping[str, Any]]) -> UserMessage:
    """Each of `files` has an artifact's id and name."""
    lines = (f"[Attached: {artifact_reference(each['name'], each['id'])}]" for each in files)
    return UserMessage("\n".join([text, *lines]).strip(), tuple(each["id"] for each in files))


def earlier_messages(run: Run) -> list[Message]:
    """The conversation before this run, without what was replaced or cancelled while queued."""
    if run.position <= 1:
        return []
    latest_first = (
        Run.objects.current()
        .filter(conversation=run.conversation_id, position__lt=run.position)
        .only("input", "status", "error")
        .order_by("-position")
    )
    runs = list(latest_first[:MAX_EARLIER_RUNS])[::-1]
    turns = defaultdict(list)
    for turn in Turn.objects.filter(run__in=runs, thread=""):
        turns[turn.run_id].append(turn)
    rows = ToolCall.objects.filter(job__in=[each.job for each in runs]).exclude(key__contains="/")
    records: dict[str, list[ToolCall]] = defaultdict(list)
    for record in rows.only("job", "key", "status", "summary"):
        records[record.job].append(record)
    events = defaultdict(list)
    if unanswered := [each for each in runs if each.status != Run.Status.SUCCEEDED]:
        kinds = (Event.Kind.STATUS, Event.Kind.TEXT, Event.Kind.RESTART)
        for event in Event.objects.filter(run__in=unanswered, kind__in=kinds):
            events[event.run_id].append(event)
    return [
        message
        for each in runs
        for message in _messages_of_run(each, turns[each.pk], records[each.job], events[each.pk])
    ]


def _messages_of_run(
    run: Run, turns: list[Turn], records: list[ToolCall], events: list[Event]
) -> list[Message]:
    said = [user_message(run), *replies_with_results(turns, records)]
    if run.status == Run.Status.SUCCEEDED:
        return said
    if run.error.startswith(FILTERED):
        # What the model read last, the message or results, may get every later one refused too.
        last = len(stored_reply(turns[-1]).calls) if turns else 1
        return [*said[:-last], *(_withheld(each) for each in said[-last:])]
    seen = _streamed_text(events, turn_key=str(len(turns) + 1))
    if run.status != Run.Status.CANCELLED:
        return [*said, Reply(f"{seen}\n\n{FAILED}")] if seen else said
    if not any(event.data.get("status") == Run.Status.RUNNING for event in events):
        return []  # it was taken back while it was queued
    return [*said, Reply(f"{seen}\n\n{STOPPED}".lstrip())]


def _withheld(message: Message) -> Message:
    if isinstance(message, Reply):
        return replace(message, text=WITHHELD)
    return replace(message, text=WITHHELD, files=())


def _streamed_text(events: Iterable[Event], turn_key: str) -> str:
    text = ""
    for event in events:
        if event.data.get("turn") == turn_key:
            text = text + event.data["text"] if event.kind == Event.Kind.TEXT else ""
    return text


def replies_with_results(turns: Iterable[Turn], records: Iterable[ToolCall]) -> Iterator[Message]:
    by_key = {record.key: record for record in records}
    for turn in turns:
        reply = stored_reply(turn)
        yield reply
        for index, call in enumerate(reply.calls):
            record = by_key.get(call_key(turn, index))
            if record:
                # Anthropic takes only text in a result that is an error.
                files = () if record.is_error else tuple(_SAVED_FILE.findall(record.summary))
                yield CallResult(call, record.summary, record.is_error, files)
            else:
                yield CallResult(call, NOT_MADE, is_error=True)
