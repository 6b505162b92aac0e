"""The protocol's methods."""

import hashlib
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from a2a import types
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from django.db import transaction
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse

from approvals.models import Pause
from approvals.pauses import answer
from core.db.fields import storable
from core.json_values import digest
from core.web.uploads import File
from runs.lifecycle import cancel_run
from runs.models import Event, Run
from tools.artifacts import artifact_reference, save_upload, storing_ahead
from triggers.a2a.access import find_task, own_tasks
from triggers.a2a.json_rpc import RpcCodec
from triggers.a2a.message_parts import MessageContent, read_answer, read_message
from triggers.a2a.models import Exchange
from triggers.a2a.streaming import stream_task, wait_for_task
from triggers.a2a.task_format import STATES, build_task, pending_pauses, sort_pauses, task_state
from triggers.callers.admission import Caller
from triggers.firing.start import fire
from triggers.lifecycle.state import require_on

TIME_FORMAT = "%Y%m%dT%H%M%S.%f"


def call_method(
    request: HttpRequest, caller: Caller, codec: RpcCodec, method: str, params: Any
) -> HttpResponse:
    match method:
        case "SendMessage" | "SendStreamingMessage":
            respond = wait_for_task if method == "SendMessage" else stream_task
            run = _start_or_continue(caller, params)
            return respond(request, caller, codec, run, params.configuration)
        case "SubscribeToTask":
            run = _require_task(caller, params.id)
            if run.is_finished:
                raise errors.UnsupportedOperationError("This task has ended. Get it instead.")
            return stream_task(request, caller, codec, run)
        case "GetTask":
            validate_history_length(params)
            run = _require_task(caller, params.id)
            task = build_task(caller.trigger, run, pending_pauses(run))
            body = codec.task(apply_history_length(task, params))
        case "CancelTask":
            run = _require_task(caller, params.id)
            if not cancel_run(run, "The caller stopped the run."):
                raise errors.TaskNotCancelableError("This task has already ended.")
            body = codec.task(build_task(caller.trigger, run, []))
        case "ListTasks":
            body = codec.page(_list_tasks(caller, params), params.include_artifacts)
    return HttpResponse(body, "application/json")


def _require_task(caller: Caller, task_id: Any) -> Run:
    if run := find_task(caller, task_id):
        return run
    raise errors.TaskNotFoundError


def _start_or_continue(caller: Caller, params: types.SendMessageRequest) -> Run:
    """Start a task, or go on with the one that the message names."""
    message, settings = params.message, params.configuration
    validate_history_length(settings)
    if settings.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    content = read_message(message)
    if message.task_id:
        run = _require_task(caller, message.task_id)
        if message.context_id not in ("", run.a2a.context_id):
            raise errors.InvalidParamsError("This task belongs to another context.")
        with storing_ahead(content.files) as stored:
            _continue_task(caller, run, message.message_id, content, stored)
        return run
    delivery = message.message_id
    if not caller.claims:
        # Others hold the same key and may choose the same id, so only the same message repeats.
        files = [hashlib.sha256(each.content).hexdigest() for each in content.files]
        delivery = digest(delivery, message.context_id, content.text, *files)
    run = fire(
        caller.trigger,
        {"message": content.text},
        delivery=delivery,
        thread=message.context_id,
        claims=caller.claims,
        files=content.files,
    ).run
    first = {
        "context_id": message.context_id or str(run.conversation_id),
        "history": [_history_entry(message.message_id, "ROLE_USER", content.text)],
    }
    Exchange.objects.get_or_create(run=run, defaults=first)
    return _require_task(caller, run.pk)


@transaction.atomic
def _continue_task(
    caller: Caller, run: Run, message_id: str, content: MessageContent, files: list[File]
) -> None:
    """Answer the task's open question with the message. A repeated message changes nothing."""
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
    value = read_answer(content, question)
    for file in files:
        saved = save_upload(run.run_as, run.scope, file)
        value += f"\n{artifact_reference(saved.name, saved.pk)}"
    answer(f"{run.started_by} (over A2A)", question, value)
    exchange.history += [
        _history_entry(str(question.pk), "ROLE_AGENT", question.details["question"]),
        _history_entry(message_id, "ROLE_USER", content.text),
    ]
    exchange.save(update_fields=["history"])


def _history_entry(message_id: str, role: str, text: str) -> dict[str, str]:
    return {"id": message_id, "role": role, "text": text}


def _list_tasks(caller: Caller, params: types.ListTasksRequest) -> types.ListTasksResponse:
    """A page of the caller's tasks, with the one that changed last first."""
    validate_history_length(params)
    size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    matching = _filter_tasks(caller, params)
    rest = matching.filter(_after_token(params.page_token)).order_by("-changed_at", "-pk")
    runs = list(rest[: size + 1])
    # Files go as links, or a page could hold 100 MB.
    tasks = (
        build_task(caller.trigger, run, pending_pauses(run), inline=False) for run in runs[:size]
    )
    return types.ListTasksResponse(
        tasks=[apply_history_length(task, params) for task in tasks],
        next_page_token=_page_token(runs[size - 1]) if len(runs) > size else "",
        page_size=size,
        total_size=matching.count(),
    )


def _filter_tasks(caller: Caller, params: types.ListTasksRequest) -> QuerySet[Any]:
    # Without an identity, nothing tells this caller's tasks from those of the key's other holders.
    runs = own_tasks(caller) if caller.claims else Run.objects.none()
    if params.context_id:
        runs = runs.filter(a2a__context_id=storable(params.context_id))
    if params.status:
        runs = runs.filter(_in_state(runs, params.status))
    changes = Event.objects.filter(run=OuterRef("pk"), kind=Event.Kind.STATUS).order_by("-number")
    dated = runs.annotate(changed_at=Subquery(changes.values("created_at")[:1]))
    if params.HasField("status_timestamp_after"):
        return dated.filter(changed_at__gte=params.status_timestamp_after.ToDatetime(UTC))
    return dated


def _in_state(runs: QuerySet[Run], state: Any) -> Q:
    """A filter for the runs in this task state. A waiting run's depends on its pauses."""
    waiting = list(runs.filter(status=Run.Status.WAITING).select_related(None).only("status"))
    pauses: dict[str, list[Pause]] = {run.job: [] for run in waiting}
    for pause in sort_pauses(Pause.objects.pending().filter(job__in=pauses).defer("details")):
        pauses[pause.job].append(pause)
    fitting = [run.pk for run in waiting if task_state(run, pauses[run.job]) == state]
    statuses = {each for each in STATES if STATES[each] == state} - {Run.Status.WAITING}
    return Q(pk__in=fitting) | Q(status__in=statuses)


def _page_token(run: Any) -> str:
    return f"{run.changed_at:{TIME_FORMAT}}_{run.pk}"


def _after_token(token: str) -> Q:
    if not token:
        return Q()
    moment, _, last = token.partition("_")
    try:
        changed_at, pk = datetime.strptime(moment, TIME_FORMAT).replace(tzinfo=UTC), UUID(last)
    except ValueError:
        raise errors.InvalidParamsError(
            "This pageToken did not come from a page of tasks."
        ) from None
    return Q(changed_at__lt=changed_at) | Q(changed_at=changed_at, pk__lt=pk)
