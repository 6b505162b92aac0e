"""The protocol's methods."""

from collections.abc import Callable
from typing import Any

from a2a import types
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from approvals.models import Pause
from approvals.pauses import answer
from runs.lifecycle import cancel_run
from runs.models import Run
from tools.artifacts import artifact_reference, save_artifact
from triggers.a2a.access import task_of
from triggers.a2a.json_rpc import Wire
from triggers.a2a.listing import page_of
from triggers.a2a.message_parts import Said, answer_in, read_message
from triggers.a2a.models import Exchange
from triggers.a2a.streaming import stream, wait
from triggers.a2a.task_format import as_task, waits_of
from triggers.callers.admission import Caller
from triggers.firing.start import fire
from triggers.lifecycle.state import require_on


def send(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    return wait(request, caller, wire, _take(caller, params), params.configuration)


def send_streaming(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    return stream(request, caller, wire, _take(caller, params), params.configuration)


def get(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    validate_history_length(params)
    run = _own(caller, params.id)
    task = apply_history_length(as_task(caller.trigger, run, waits_of(run)), params)
    return HttpResponse(wire.task(task), "application/json")


def list_tasks(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    page = wire.page(page_of(caller, params), params.include_artifacts)
    return HttpResponse(page, "application/json")


def cancel(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    run = _own(caller, params.id)
    if not cancel_run(run, "The caller stopped the run."):
        raise errors.TaskNotCancelableError("This task has already ended.")
    return HttpResponse(wire.task(as_task(caller.trigger, run, [])), "application/json")


def subscribe(request: HttpRequest, caller: Caller, wire: Wire, params: Any) -> HttpResponse:
    run = _own(caller, params.id)
    if run.is_finished:
        raise errors.UnsupportedOperationError("This task has ended. Get it instead.")
    return stream(request, caller, wire, run)


METHODS: dict[str, Callable[[HttpRequest, Caller, Wire, Any], HttpResponse]] = {
    "SendMessage": send,
    "SendStreamingMessage": send_streaming,
    "GetTask": get,
    "ListTasks": list_tasks,
    "CancelTask": cancel,
    "SubscribeToTask": subscribe,
}


def _own(caller: Caller, task_id: Any) -> Run:
    if run := task_of(caller, task_id):
        return run
    raise errors.TaskNotFoundError


def _take(caller: Caller, params: types.SendMessageRequest) -> Run:
    """Start a task, or go on with the one that the message names."""
    message, settings = params.message, params.configuration
    validate_history_length(settings)
    if settings.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    said = read_message(message)
    if message.task_id:
        run = _own(caller, message.task_id)
        if message.context_id not in ("", run.a2a.context_id):
            raise errors.InvalidParamsError("This task belongs to another context.")
        _go_on(caller, run, message.message_id, said)
        return run
    run = fire(
        caller.trigger,
        {"message": said.text},
        delivery=message.message_id,
        thread=message.context_id,
        claims=caller.claims,
        files=said.files,
    ).run
    first = {
        "context_id": message.context_id or str(run.conversation_id),
        "history": [_entry(message.message_id, "ROLE_USER", said.text)],
    }
    Exchange.objects.get_or_create(run=run, defaults=first)
    return _own(caller, run.pk)


@transaction.atomic
def _go_on(caller: Caller, run: Run, message_id: str, said: Said) -> None:
    """A message to a task can answer its question, and can do nothing else."""
    run.refresh_from_db(fields=["status"], from_queryset=Run.objects.select_for_update())
    exchange = Exchange.objects.get(run=run)
    if any(each["id"] == message_id and each["role"] == "ROLE_USER" for each in exchange.history):
        return
    if run.is_finished:
        raise errors.UnsupportedOperationError("This task has ended. Send only its contextId.")
    require_on(caller.trigger)
    question = run.pauses().pending().filter(kind=Pause.Kind.QUESTION).first()
    if question is None:
        # Clients send a word once they have connected, and the status tells them the rest.
        if run.pauses().exclude(kind=Pause.Kind.QUESTION).exists():
            return
        raise errors.UnsupportedOperationError("This task has asked nothing. Wait for it.")
    value = answer_in(said, question)
    for file in said.files:
        saved = save_artifact(run.run_as, run.scope, file.name, file.content, file.media_type)
        value += f"\n{artifact_reference(saved.name, saved.pk)}"
    answer(f"{run.started_by} (over A2A)", question, value)
    exchange.history += [
        _entry(str(question.pk), "ROLE_AGENT", question.details["question"]),
        _entry(message_id, "ROLE_USER", said.text),
    ]
    exchange.save(update_fields=["history"])


def _entry(message_id: str, role: str, text: str) -> dict[str, str]:
    return {"id": message_id, "role": role, "text": text}
