"""A gateway caller's way into the call path."""

import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from functools import partial

from accounts.models import Member
from approvals.models import Pause
from core.cpu_affinity import keep_to_one_core
from gateway.deliveries import current_delivery
from gateway.json_rpc import Json
from gateway.leases import active_calls
from gateway.models import GATEWAY
from gateway.pending_calls import CallAlreadyPending, Running, Waiting, digest_of, keep, repeat
from tools.calls.arguments import decode_arguments
from tools.calls.call_path import call_tool
from tools.calls.context import CallContext, Supervisor
from tools.calls.records import cancel_calls
from tools.catalog import Tool
from tools.models import ToolCall

# In one process. It keeps a server that hangs from taking the threads of all the others.
MAX_CALLS_IN_PROGRESS = 100
# With this many calls at once, the threads contend for the GIL.
CROWD = 4

_counting = threading.Lock()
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
        keep(pause, self.pcid)


def context_of(member: Member, pcid: str | None = None) -> CallContext:
    """Each request is a job of its own. A member's artifacts stay from one to the next."""
    return CallContext(
        member=member,
        surface=GATEWAY,
        job=f"{GATEWAY}.{uuid.uuid4().hex}",
        scope=f"{GATEWAY}.{member.pk}",
        summarize=False,
        supervisor=GatewaySupervisor(pcid),
    )


def make_call(member: Member, tool: Tool, arguments: Json, pcid: str | None) -> Outcome:
    place = tool.toolset_key if tool.server else f"{tool.toolset_key}:{member.pk}"
    with _counting:
        if _in_progress[place] >= MAX_CALLS_IN_PROGRESS:
            return Busy(tool.server.name if tool.server else tool.title)
        _in_progress[place] += 1
        if _in_progress[place] >= CROWD:
            keep_to_one_core()
    try:
        context = context_of(member, pcid)
        call = partial(_start_or_repeat, context, tool, arguments, pcid)
        if tool.read_only:
            return call()
        digest = digest_of(member.pk, tool.name, arguments, pcid)
        return current_delivery.get().write_once(context, digest, call)
    finally:
        with _counting:
            _in_progress[place] -= 1


def _start_or_repeat(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None
) -> Outcome:
    if tool.resumable:
        # A script must be recognized before it starts, or it would redo what led to its wait.
        sent = decode_arguments(arguments, tool.input_schema)
        digest = digest_of(context.member.pk, tool.name, sent, pcid)
        if outcome := repeat(context, digest):
            return outcome
    try:
        with active_calls.holding(context.job):
            record = call_tool(context, tool.name, arguments)
    except CallAlreadyPending as asked:
        cancel_calls(context.job, "The same call was waiting for approval already.")
        return repeat(context, asked.digest) or Running()
    return record if record.is_finished else Waiting.of(record)
