"""Making a tool call for a gateway caller, and what it is told if the tool has not answered."""

import logging
import threading
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from django.db import OperationalError

from accounts.models import Member
from approvals.models import Pause
from core.grouped_stages import in_grouped_stage
from core.outages import require_disk_space
from core.stages import in_stage, working_for
from core.web.links import public_url
from gateway.abandoned_writes import current_delivery, has_earlier_write
from gateway.json_rpc import Json
from gateway.leases import active_calls
from gateway.models import GATEWAY
from gateway.pending_calls import (
    CallAlreadyPending,
    Running,
    Waiting,
    call_digest,
    resume_pending_call,
    store_pending_call,
)
from tools.calls.arguments import decode_arguments
from tools.calls.call_path import StartedCall, begin_call, begin_found_call, complete_call
from tools.calls.context import CallContext, Supervisor
from tools.calls.records import cancel_calls, finish_call
from tools.calls.results import Result
from tools.catalog import Tool
from tools.models import ToolCall
from tools.selection import Selection

logger = logging.getLogger(__name__)

T = TypeVar("T")
# What a request's first stage leaves to be done on the loop.
Later = Callable[[], Awaitable[T]]

# Of one member on one server, in one process.
MAX_CALLS_IN_PROGRESS = 100
HOW_TO_PICK = "To choose a connection, pass its id as PCID. gateway_list_workspace lists yours."

_count_lock = threading.Lock()
_in_progress: Counter[str] = Counter()


@dataclass(frozen=True)
class Busy:
    name: str


Outcome = ToolCall | Waiting | Running | Busy
Begun = ToolCall | StartedCall | Waiting | Running


class GatewaySupervisor(Supervisor):
    follows_calls = False

    def __init__(self, pcid: str | None, script_mark: str | None) -> None:
        self.pcid, self.script_mark = pcid, script_mark

    def pick(self, server_id: str) -> str | None:
        return self.pcid

    def paused(self, pause: Pause) -> None:
        store_pending_call(pause, self.script_mark if "/" in pause.key else self.pcid)


def gateway_context(member: Member, pcid: str | None = None) -> CallContext:
    """A new job for one request. A member's requests share files, but for limited tokens'."""
    delivery, scope = current_delivery.get(None), f"{GATEWAY}.{member.pk}"
    if delivery and delivery.limited_to:
        scope = f"{scope}.{delivery.limited_to.hex}"
    tool_set = delivery.tool_set if delivery else None
    supervisor = GatewaySupervisor(pcid, _script_mark(pcid, scope, tool_set))
    if delivery:
        supervisor.listener = delivery.listener
    return CallContext(
        member=member,
        surface=GATEWAY,
        job=f"{GATEWAY}.{uuid.uuid4().hex}",
        scope=scope,
        tool_set=tool_set,
        token_name=delivery.token_name if delivery else "",
        token_scope=delivery.token_scope if delivery else "",
        summarize=False,
        supervisor=supervisor,
    )


def _script_mark(pcid: str | None, scope: str, tool_set: Selection | None) -> str | None:
    """In a digest, in place of a connection: a script is the same only if it reaches the same."""
    return f"{pcid} {scope} {tool_set.to_json()}" if tool_set else pcid


def _digest_mark(context: CallContext, tool: Tool, pcid: str | None) -> str | None:
    if context.tool_set and tool.server:
        pin = context.tool_set.pin(tool.toolset_key)
        # A pick that the pin rules out must not find an earlier call with that connection.
        return f"{pin} {pcid}" if pin and pcid and pcid != pin else pcid or pin
    return _script_mark(pcid, context.scope, context.tool_set)


def begin_gateway_call(
    member: Member, tool: Tool, arguments: Json, pcid: str | None
) -> Later[Outcome]:
    """The rest of the stage in which `tool` was found. What it returns finishes the call."""
    delivery, context = current_delivery.get(), gateway_context(member, pcid)
    if not delivery.held.enter_context(call_slot(f"{tool.toolset_key}:{member.pk}")):
        return already(Busy(tool.server.name if tool.server else tool.title))
    delivery.held.enter_context(active_calls.holding(context.job))
    begin = partial(_start_or_resume, context, tool, arguments, pcid)
    if tool.read_only:
        return partial(_read if tool.server else _finish, context, begin())
    require_disk_space()
    digest = call_digest(member.pk, tool.name, arguments, _digest_mark(context, tool, pcid))
    if has_earlier_write(digest):
        return partial(_take_over_or_write, context, digest, partial(begin, is_fresh=False))
    return partial(_write, context, digest, begin())


def already(value: T) -> Later[T]:
    async def give() -> T:
        return value

    return give


@contextmanager
def call_slot(key: str) -> Iterator[bool]:
    """Count a call as in progress, and say whether it is within the limit."""
    with _count_lock:
        if is_free := _in_progress[key] < MAX_CALLS_IN_PROGRESS:
            _in_progress[key] += 1
    try:
        yield is_free
    finally:
        with _count_lock:
            _in_progress[key] -= is_free


def _start_or_resume(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None, is_fresh: bool = True
) -> Begun:
    """Unless `tool` `is_fresh`, found in this same stage, access to it is read again."""
    if tool.resumable:
        # A script must be recognized before it starts, or it would redo what led to its wait.
        sent = decode_arguments(arguments, tool.input_schema)
        digest = call_digest(context.member.pk, tool.name, sent, _digest_mark(context, tool, pcid))
        if begun := resume_pending_call(context, digest):
            return begun
    try:
        if is_fresh:
            return begin_found_call(context, tool, arguments)
        return begin_call(context, tool.name, arguments)
    except CallAlreadyPending as asked:
        return _join_pending_call(context, asked.digest)


def _join_pending_call(context: CallContext, digest: str) -> Begun:
    cancel_calls(context.job, "The same call was waiting for approval already.")
    return resume_pending_call(context, digest) or Running()


async def _take_over_or_write(
    context: CallContext, digest: str, begin: Callable[[], Begun]
) -> Outcome:
    earlier = await current_delivery.get().take_over(context.job, digest)
    return earlier or await _write(context, digest, await in_grouped_stage(begin))


async def _read(context: CallContext, begun: Begun) -> Outcome:
    """A call that changes nothing is cancelled at its server when its client gives up."""
    if not isinstance(begun, StartedCall):
        return await _finish(context, begun)
    with current_delivery.get().cancellable():
        return await _finish(context, begun)
    if (record := begun.call.record).is_finished:
        return record
    told = Result.error("The caller cancelled this call.")
    return await in_stage(finish_call, context, record, told, ToolCall.Status.CANCELLED)


async def _write(context: CallContext, digest: str, begun: Begun) -> Outcome:
    return await current_delivery.get().keep_result(context, digest, _finish(context, begun))


async def _finish(context: CallContext, begun: Begun) -> Outcome:
    working_for.set(context.member.pk)
    while isinstance(begun, StartedCall):
        record = begun.call.record
        try:
            # A call that is resumed belongs to the job of the request that first made it.
            with active_calls.holding(record.job):
                begun = await complete_call(begun)
        except CallAlreadyPending as asked:
            begun = await in_stage(_join_pending_call, context, asked.digest)
        except OperationalError:
            if not (record.is_finished and record.wire_result):
                raise
            logger.exception("The result of %s could not be recorded", record.name)
            begun = record
    if isinstance(begun, ToolCall) and not begun.is_finished:
        return await in_stage(Waiting.of, begun)
    return begun


def status_result(outcome: Outcome) -> Result:
    """What to tell the caller. The request holds `waiting` back for a while, if it can."""
    match outcome:
        case Waiting(pause):
            current_delivery.get().awaited = pause
            return error_result(
                "waiting",
                f"{pause.title} is waiting for a person's approval, and has not run. "
                "Once it is approved, make the same call again, with the same arguments.",
                approvalId=str(pause.pk),
                approvalUrl=public_url("approvals:pause", pause.pk),
                expiresAt=pause.expires_at.isoformat(),
            )
        case Running():
            return error_result(
                "running", "Another request is carrying out this call, and will get its result."
            )
        case Busy(name):
            return error_result(
                "busy", f"{name} has too many calls in progress. Try again shortly."
            )
    if outcome.problem == ToolCall.Problem.CONNECTION:
        return error_result(outcome.status, outcome.summary, hint=HOW_TO_PICK)
    return error_result(outcome.status, outcome.summary)


def error_result(status: str, message: str, **details: str) -> Result:
    """An error, so that no client takes it for the tool's result."""
    told = Result.of({"status": str(status), "message": message, **details})
    return Result(told.wire | {"isError": True})
