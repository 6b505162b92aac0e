"""A run as an A2A task."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from a2a import types
from a2a.types import TaskState
from google.protobuf.json_format import ParseDict

from approvals.models import Pause
from core.db.fields import storable
from core.json_values import as_text
from core.schemas.validation import is_nested_deeper
from runs.files import written_files
from runs.models import Event, Run
from runs.sources import describe_sources
from tools.resources.knowledge.citations import name_source
from triggers.a2a.connect_links import LIFETIME, connect_link
from triggers.a2a.json_rpc import MAX_DEPTH
from triggers.models import Trigger

REPLY, SOURCES = "reply", "sources"
# Of a task's files, this much travels in the answer. The others are links.
MAX_INLINE_BYTES = 1_000_000

STATES: dict[str, Any] = {
    Run.Status.QUEUED: TaskState.TASK_STATE_WORKING,
    Run.Status.RUNNING: TaskState.TASK_STATE_WORKING,
    Run.Status.WAITING: TaskState.TASK_STATE_WORKING,
    Run.Status.SUCCEEDED: TaskState.TASK_STATE_COMPLETED,
    Run.Status.FAILED: TaskState.TASK_STATE_FAILED,
    Run.Status.CANCELLED: TaskState.TASK_STATE_CANCELED,
}
# In order of precedence. A caller cannot give an approval, so that task counts as working.
PAUSE_STATES: dict[str, Any] = {
    Pause.Kind.QUESTION: TaskState.TASK_STATE_INPUT_REQUIRED,
    Pause.Kind.CONNECTION: TaskState.TASK_STATE_AUTH_REQUIRED,
    Pause.Kind.APPROVAL: TaskState.TASK_STATE_WORKING,
}


def pending_pauses(run: Run) -> list[Pause]:
    """What the run waits for. The task's status describes the first."""
    return sort_pauses(run.pauses().pending() if run.status == Run.Status.WAITING else [])


def sort_pauses(pauses: Iterable[Pause]) -> list[Pause]:
    return sorted(pauses, key=lambda pause: list(PAUSE_STATES).index(pause.kind))


def task_state(run: Run, pauses: list[Pause]) -> Any:
    return PAUSE_STATES[pauses[0].kind] if pauses else STATES[run.status]


def build_task(trigger: Trigger, run: Run, pauses: list[Pause], inline: bool = True) -> types.Task:
    has_succeeded = run.status == Run.Status.SUCCEEDED
    return types.Task(
        id=str(run.pk),
        context_id=run.a2a.context_id,
        status=task_status(trigger, run, pauses),
        artifacts=[reply_artifact(run.output), *artifacts_after_reply(trigger, run, inline)]
        if has_succeeded
        else [],
        history=[_message(run, each["id"], each["role"], each["text"]) for each in run.a2a.history],
    )


def task_status(trigger: Trigger, run: Run, pauses: list[Pause]) -> types.TaskStatus:
    changes = run.events.filter(kind=Event.Kind.STATUS).values_list("created_at", flat=True)
    message = None
    if pauses:
        text, data = _describe_pause(trigger, run, pauses[0])
        message = _message(run, str(pauses[0].pk), "ROLE_AGENT", text)
        data["waiting_for"] = [{"kind": each.kind, "id": str(each.pk)} for each in pauses]
        message.parts.append(ParseDict({"data": data}, types.Part()))
    elif run.error:
        message = _message(run, f"{run.pk}-end", "ROLE_AGENT", run.error)
    elif run.is_finished and (warnings := run.warnings):
        message = _message(run, f"{run.pk}-end", "ROLE_AGENT", "\n".join(warnings))
    return types.TaskStatus(
        state=task_state(run, pauses), message=message, timestamp=changes.last()
    )


def reply_artifact(reply: str | dict[str, Any]) -> types.Artifact:
    """A typed answer is data. It is text too, since the protocol's numbers are all floats."""
    parts = [types.Part(text=storable(as_text(reply)))]
    if isinstance(reply, dict):
        parts.append(ParseDict({"data": reply}, types.Part()))
    return types.Artifact(artifact_id=REPLY, name=REPLY, parts=parts)


def artifacts_after_reply(
    trigger: Trigger, run: Run, inline: bool = True
) -> Iterator[types.Artifact]:
    """The reply's sources, in words and as data, and then the run's files."""
    if sources := describe_sources([run])[run.pk]:
        text = types.Part(text=storable(f"Sources: {'; '.join(map(name_source, sources))}"))
        data = ParseDict({"data": {SOURCES: sources}}, types.Part())
        yield types.Artifact(artifact_id=SOURCES, name=SOURCES, parts=[text, data])
    room = MAX_INLINE_BYTES
    for file in written_files(run):
        part = types.Part(filename=file.name, media_type=file.media_type)
        if inline and file.size <= room:
            part.raw, room = file.read(), room - file.size
        else:
            part.url = trigger.public_url("a2a:file", file.pk)
        yield types.Artifact(artifact_id=str(file.pk), name=file.name, parts=[part])


def _describe_pause(trigger: Trigger, run: Run, pause: Pause) -> tuple[str, dict[str, Any]]:
    """What a pause asks, in words and as data."""
    details = pause.details
    if pause.kind == Pause.Kind.APPROVAL:
        text = f"Waiting for a person to approve “{pause.title}”. A reply cannot decide this."
        return text, {}
    if pause.kind == Pause.Kind.QUESTION:
        text = details["question"] + "".join(f"\n- {e}" for e in details.get("options", ()))
        if form := details.get("form"):
            text += f"\nAnswer with a JSON object that fits this schema: {json.dumps(form)}"
        return text, {} if is_nested_deeper(details, MAX_DEPTH) else dict(details)
    server = details["server"]
    if not run.run_as.is_outside:
        # A link would let whoever holds the key put an account among the owner's.
        text = f"Connection Required: the agent’s owner has been asked to connect {server}."
        return text, {"server": server}
    link, minutes = connect_link(trigger, pause), LIFETIME.seconds // 60
    text = f"Connection Required: connect your {server} account within {minutes} minutes"
    return f"{text} at {link}", {"server": server, "connect_url": link}


def _message(run: Run, message_id: str, role: str, text: str) -> types.Message:
    return types.Message(
        message_id=message_id,
        task_id=str(run.pk),
        context_id=run.a2a.context_id,
        role=role,
        parts=[types.Part(text=storable(text))],
    )
