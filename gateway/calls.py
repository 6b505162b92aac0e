"""Making a tool call for a gateway caller, and what it is told if the tool has not answered."""

import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from functools import partial

from accounts.models import Member
from approvals.models import Pause
from core.stages import run_blocking
from core.web.links import public_url
from gateway.abandoned_writes import current_delivery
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
from tools.calls.call_path import call_tool
from tools.calls.context import CallContext, Supervisor
from tools.calls.records import cancel_calls
from tools.calls.results import Result
from tools.catalog import Tool
from tools.models import ToolCall

# Of one member on one server, in one process.
MAX_CALLS_IN_PROGRESS = 100
HOW_TO_PICK = "To choose a connection, pass its id as PCID. gateway_list_workspace lists yours."

_count_lock = threading.Lock()
_in_progress: Counter[str] = Counter()


@dataclass(frozen=True)
class Busy:
    name: str


Outcome = ToolCall | Waiting | Running | Busy


class GatewaySupervisor(Supervisor):
    follows_calls = False

    def __init__(self, pcid: str | None) -> None:
        self.pcid = pcid

    def pick(self, server_id: str) -> str | None:
        return self.pcid

    def paused(self, pause: Pause) -> None:
        store_pending_call(pause, self.pcid)


def gateway_context(member: Member, pcid: str | None = None) -> CallContext:
    """A new job for one request. The member's artifact scope is the same for all of them."""
    return CallContext(
        member=member,
        surface=GATEWAY,
        job=f"{GATEWAY}.{uuid.uuid4().hex}",
        scope=f"{GATEWAY}.{member.pk}",
        summarize=False,
        supervisor=GatewaySupervisor(pcid),
    )


def make_call(member: Member, tool: Tool, arguments: Json, pcid: str | None) -> Outcome:
    limit_key = f"{tool.toolset_key}:{member.pk}"
    with _count_lock:
        if _in_progress[limit_key] >= MAX_CALLS_IN_PROGRESS:
            return Busy(tool.server.name if tool.server else tool.title)
        _in_progress[limit_key] += 1
    try:
        context = gateway_context(member, pcid)
        call = partial(_start_or_resume, context, tool, arguments, pcid)
        if tool.read_only:
            return call()
        digest = call_digest(member.pk, tool.name, arguments, pcid)
        return current_delivery.get().write_once(context, digest, call)
    finally:
        with _count_lock:
            _in_progress[limit_key] -= 1


def _start_or_resume(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None
) -> Outcome:
    if tool.resumable:
        # A script must be recognized before it starts, or it would redo what led to its wait.
        sent = decode_arguments(arguments, tool.input_schema)
        digest = call_digest(context.member.pk, tool.name, sent, pcid)
        if outcome := resume_pending_call(context, digest):
            return outcome
    try:
        with active_calls.holding(context.job):
            record = run_blocking(call_tool(context, tool.name, arguments))
    except CallAlreadyPending as asked:
        cancel_calls(context.job, "The same call was waiting for approval already.")
        return resume_pending_call(context, asked.digest) or Running()
    return record if record.is_finished else Waiting.of(record)


def status_result(outcome: Outcome) -> Result:
    match outcome:
        case Waiting(pause):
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
