"""Published agents and workflows as the gateway's tools. Each call is a run of its own.

A caller has no key for its run: it makes the call again. From the run's start until a caller has
heard how it ended, a `PendingRun` holds a digest of who asked for what, so there is one run for it.
"""

import asyncio
import json
import re
import time
import uuid
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone

from agents.conversations import check_attachments, send_message, start_conversation
from agents.models import Agent
from approvals.models import TIME_TO_DECIDE
from connections.models import Connection
from core.errors import Refused
from core.stages import in_stage, in_thread
from core.web.links import public_url
from core.web.uploads import File
from gateway.abandoned_writes import MAX_MINUTES_KEPT, Delivery, current_delivery
from gateway.calls import Busy, call_slot, error_result, status_result
from gateway.json_rpc import Json
from gateway.models import PendingRun
from gateway.pending_calls import Waiting, call_digest
from runs.files import WRITING_TOOLS, made_files
from runs.models import Run, Surface
from tools.artifacts import ID, describe_artifact, find_artifacts, saving_files
from tools.calls.arguments import decode_arguments, schema_error, shape_error
from tools.calls.context import CallContext
from tools.calls.results import Result
from tools.catalog import Tool
from tools.models import ToolCall
from workflows.dependencies import load_runnable
from workflows.models import TARGETS, Target
from workflows.starting import start_workflow

Status = ToolCall.Status

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.05, 0.5
# A run that waits for longer than this lets its caller go.
SHORT_WAIT = timedelta(seconds=30)


def starts_a_run(tool: Tool) -> bool:
    return tool.toolset_key.partition(":")[0] in TARGETS


async def call_as_run(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None
) -> Result:
    """Start the run, or join the one that the same call started, and wait for what it gives."""
    delivery = current_delivery.get()
    if not delivery.held.enter_context(call_slot(f"{tool.toolset_key}:{context.member.pk}")):
        return status_result(Busy(tool.title))
    try:
        # A request that has waited for an approval goes on with its run, and starts no other.
        delivery.run_id = run_id = delivery.run_id or await in_thread(
            _start_or_join, context, tool, arguments, pcid, delivery
        )
    except Refused as refusal:
        return error_result(Status.REFUSED, str(refusal))
    pause, deadline = FIRST_POLL_SECONDS, time.monotonic() + settings.PINKFISH_RUN_SECONDS
    while True:
        is_last = delivery.has_left or time.monotonic() > deadline
        if result := await in_stage(_look, context, run_id, delivery, is_last):
            return result
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, LAST_POLL_SECONDS)


def _start_or_join(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None, delivery: Delivery
) -> uuid.UUID:
    if fault := shape_error(arguments):
        raise Refused(f"Invalid arguments for {tool.name}. {fault}")
    arguments = {name: value for name, value in arguments.items() if name != "PCID"}
    if schema_error(arguments, tool.input_schema):
        arguments = decode_arguments(arguments, tool.input_schema)
    if pcid and delivery.limited_to:
        raise Refused("A token that is limited to a tool set cannot choose a run's connection.")
    digest = call_digest(context.scope, tool.toolset_key, arguments, pcid)
    same, now = PendingRun.objects.filter(digest=digest), timezone.now()
    same.filter(
        Q(run__finished_at__lt=now - TIME_TO_DECIDE)
        | Q(run__finished_at__lt=now - timedelta(minutes=MAX_MINUTES_KEPT), is_expected_back=False)
    ).delete()
    with transaction.atomic():
        while not same.update(waiting_request=delivery.request_key):
            # The row comes first, so that of two requests only one goes on to start a run.
            if run_id := _reserve(digest, delivery):
                return _start(context, tool, arguments, pcid, run_id).pk
        return same.get().run_id


def _reserve(digest: str, delivery: Delivery) -> uuid.UUID | None:
    try:
        with transaction.atomic():
            return PendingRun.objects.create(
                digest=digest, run_id=uuid.uuid4(), waiting_request=delivery.request_key
            ).run_id
    except IntegrityError:
        return None


def _start(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None, run_id: uuid.UUID
) -> Run:
    if fault := schema_error(arguments, tool.input_schema):
        raise Refused(f"Invalid arguments for {tool.name}. {fault}")
    member, picks = context.member, _picks(context, pcid)
    target: Target | None = next(load_runnable(member, [tool.toolset_key]), None)
    if target is None or target.published is None:
        raise Refused(f"{tool.name} is no longer available to you.")
    fields: dict[str, Any] = {"id": run_id, "attended": False}
    if isinstance(target, Agent):
        files = _read_files(context, arguments.get("files"), "files")
        check_attachments(files)
        conversation = start_conversation(member, target, Surface.GATEWAY)
        conversation.picks = picks
        conversation.save(update_fields=["picks"])
        with saving_files(member, conversation.scope, files) as attachments:
            return send_message(conversation, arguments["message"], attachments, **fields)
    names = target.published.parsed.file_inputs
    files = [file for name in names for file in _read_files(context, arguments.get(name), name)]
    return start_workflow(
        member,
        target.published,
        arguments,
        surface=Surface.GATEWAY,
        files=files,
        picks=picks,
        **fields,
    )


def _picks(context: CallContext, pcid: str | None) -> dict[str, str]:
    if pcid is None:
        return {}
    usable = Connection.objects.restrict(context.member)
    if not (picked := re.fullmatch(ID, pcid) and usable.filter(pk=pcid).first()):
        raise Refused("PCID must be the id of a connection that you may use.")
    return {str(picked.server_id): pcid}


def _read_files(context: CallContext, given: str | list[str] | None, field: str) -> list[File]:
    """The caller's gateway files with these ids, of which the run gets copies."""
    ids = [given] if isinstance(given, str) else given or []
    found, files = find_artifacts(context.member, context.scope, ids), []
    for each in ids:
        if each not in found:
            raise Refused(f"{field}: Give the id of a file that you wrote at the gateway.")
        with found[each].file.open("rb") as stored:
            files.append(File(found[each].name, stored.read(), found[each].media_type, field))
    return files


def _look(
    context: CallContext, run_id: uuid.UUID, delivery: Delivery, is_last: bool
) -> Result | None:
    """What to tell the caller now. None to keep it waiting, unless this look `is_last`."""
    run = Run.objects.defer("input").get(pk=run_id)
    pending = PendingRun.objects.filter(run=run)
    if run.is_finished:
        result = _output(context, run) if run.status == Run.Status.SUCCEEDED else _failure(run)
        if not delivery.has_left:
            pending.filter(waiting_request=delivery.request_key).delete()
        return result
    until = run.waits_until
    if pause := run.status == Run.Status.WAITING and run.pauses().pending().first():
        result = status_result(Waiting(pause))
    elif is_last or (until and until - timezone.now() > SHORT_WAIT):
        message = f"{run.title} is still running. Make the same call again for its result."
        more = {"waitsUntil": until.isoformat()} if until else {}
        result = error_result("running", message, **_describe_run(run), **more)
    else:
        return None
    if not delivery.has_left:
        pending.update(is_expected_back=True)
    return result


def _describe_run(run: Run) -> dict[str, str]:
    return {"runId": str(run.pk), "runUrl": public_url("monitor:run", run.pk)}


def _failure(run: Run) -> Result:
    status: str = run.status
    if run.calls().filter(status=Status.UNKNOWN).exists():
        status = Status.UNKNOWN
    elif status == Run.Status.FAILED:
        last = run.calls().order_by("finished_at").values_list("status", flat=True).last()
        status = Status.REJECTED if last == Status.REJECTED else status
    return error_result(status, run.error, **_describe_run(run))


def _output(context: CallContext, run: Run) -> Result:
    """The run's output, and a further block for its files and warnings if it has any."""
    is_answer = run.program == "agent" or isinstance(run.output, dict)
    # MCP's structured content is an object.
    result = Result.of(run.output if is_answer else {"result": run.output})
    mentioned = set(re.findall(ID, json.dumps(run.output)))
    made = made_files([run])
    named = [pk for pk in made.values_list("pk", flat=True) if str(pk) in mentioned]
    files = made.filter(Q(pk__in=named) | Q(call__name__in=WRITING_TOOLS))
    # They become the caller's gateway files, which its other calls can read and pass on.
    files.update(scope=context.scope)
    described = [
        describe_artifact(each) | {"downloadUrl": public_url("artifacts:download", each.pk)}
        for each in files
    ]
    in_doubt = run.calls().filter(status=Status.UNKNOWN).values_list("name", flat=True)
    warnings = [*run.warnings, *(f"Outcome unknown: {name}." for name in in_doubt)]
    notes = {name: each for name, each in [("files", described), ("warnings", warnings)] if each}
    content = result.content + (Result.of(notes).content if notes else [])
    return Result(result.wire | {"content": content, "_meta": _describe_run(run)})
