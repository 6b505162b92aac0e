"""What managers and admins see of someone else's run: who, what, when and how it ended.

A step has no field that a person, a model or a tool wrote, so no template can leak one.
"""

from dataclasses import dataclass, field
from datetime import timedelta

from approvals.models import Pause
from runs.timeline import BaseItem, Call, Error, Item, Message, Paused, Retry, Skipped, Text, Warned
from tools.models import ToolCall

_PROBLEMS: dict[str, str] = {
    ToolCall.Problem.ARGUMENTS: "Invalid arguments",
    ToolCall.Problem.CONNECTION: "No usable connection",
}


@dataclass(eq=False)
class Step(BaseItem):
    label: str
    status: str = ""
    note: str = ""
    duration: timedelta | None = None
    steps: list["Step"] = field(default_factory=list)


def summarize_item(item: Item) -> Step:
    when = item.number, item.at
    match item:
        case Message():
            return Step(*when, "Message received")
        case Text():
            return Step(*when, "Reply")
        case Retry():
            return Step(*when, "The model was tried again")
        case Call():
            step = summarize_call(item.record, item.number)
            step.steps = [summarize_item(each) for each in item.items]
            return step
        case Paused(pause=pause):
            return Step(*when, Pause.Kind(pause.kind).label, pause.state.lower())
        case Skipped():
            return Step(*when, "A step", "skipped")
        case Warned():
            return Step(*when, "An attachment was not read whole")
        case Error():
            # A provider's error may quote the conversation.
            label = "The run was stopped" if item.stopped else "The run failed"
            return Step(*when, label, note=item.cause)


def summarize_call(record: ToolCall, number: int = 0) -> Step:
    # The name of a tool that does not exist is whatever the caller typed.
    label = "Unavailable tool" if record.problem == ToolCall.Problem.TOOL else record.title
    note = _PROBLEMS.get(record.problem, "")
    return Step(number, record.created_at, label, record.status, note, call_duration(record))


def call_duration(record: ToolCall) -> timedelta | None:
    if record.started_at and record.finished_at:
        return record.finished_at - record.started_at
    return None
