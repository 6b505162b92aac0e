"""The one path of a tool call: a database stage, the tool, and another stage."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import iscoroutinefunction
from itertools import takewhile
from typing import Any, NamedTuple

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet

from connections.client import UpstreamError, UpstreamUnauthorized
from connections.upstream import note_use
from core.db.fields import storable
from core.db.prepared import prepared
from core.errors import JobInterrupted, Refused
from core.grouped_stages import in_grouped_stage
from core.outages import DISK_FULL, outage_cause
from core.stages import gather_all, in_stage, in_thread
from tools.calls.arguments import decode_arguments, schema_error, shape_error
from tools.calls.context import Ask, Call, CallContext, ToolError, WaitingForPerson
from tools.calls.file_arguments import find_files, with_contents, with_samples
from tools.calls.gates import CallBlocked, require_approval, require_connection
from tools.calls.pacing import wait_for_turn
from tools.calls.records import finish_as_unknown, finish_call, save_status, start_call
from tools.calls.results import Result
from tools.catalog import Tool, available_tools, can_still_run, find_tool
from tools.consent.records import as_shown_to_model
from tools.models import ToolCall
from tools.servers.provider import offered_tools

logger = logging.getLogger(__name__)

Status, Problem = ToolCall.Status, ToolCall.Problem

RESTARTED = "Pinkfish was restarted during this call."
STORE_AGAIN_SECONDS = 2
READS_AT_ONCE = 10


class WantedCall(NamedTuple):
    name: str
    arguments: Any
    key: str


@dataclass(frozen=True)
class StartedCall:
    """A call that has passed every check, and whose intent is on record."""

    tool: Tool
    call: Call


async def call_tool(
    context: CallContext,
    name: str,
    arguments: Any,
    key: str | None = None,
    ask: Ask | str | None = None,
) -> ToolCall:
    """Make a call, or resume the job's call that has this `key`.

    Returns its record, finished or waiting for a person; call again with the key to resume it. A
    finished call is never made again. `ask` requires an approval even if the tool does not.
    A write that has started is finished and recorded before a cancellation takes effect.
    """

    async def begin_and_write(note_sent: Callable[[], None]) -> ToolCall | StartedCall:
        begun = await in_stage(begin_call, context, name, arguments, key, ask)
        if not (isinstance(begun, StartedCall) and begun.tool.writes):
            return begun
        note_sent()
        return await complete_call(begun)

    async with wait_for_turn((context.member.pk, context.surface)) as note_sent:
        # A cancellation between a write's intent and its result would leave it in doubt.
        begun = await context.supervisor.protect(begin_and_write(note_sent))
    return await complete_call(begun)


async def call_in_order(context: CallContext, wanted: Sequence[WantedCall]) -> list[ToolCall]:
    """`call_tool` for each. Neighbours that only read run together; any other call runs alone.

    Nothing starts after a call that waits. A later call that needs a person still asks at once.
    """
    records: list[ToolCall] = []
    while rest := wanted[len(records) :]:
        if not all(record.is_finished for record in records):
            records += [
                await complete_call(each) for each in await in_stage(_hold_back, context, rest)
            ]
            break
        if len(rest) > 1 and (reads := await in_stage(_begin_reads, context, rest)):
            records += await gather_all(map(complete_call, reads))
        else:
            records.append(await call_tool(context, *rest[0]))
    return records


def _begin_reads(
    context: CallContext, wanted: Sequence[WantedCall]
) -> list[ToolCall | StartedCall]:
    def only_reads(call: WantedCall) -> bool:
        tool = find_tool(context, storable(call.name))
        return tool is not None and tool.read_only

    return [begin_call(context, *each) for each in takewhile(only_reads, wanted[:READS_AT_ONCE])]


def _hold_back(context: CallContext, wanted: Sequence[WantedCall]) -> list[ToolCall | StartedCall]:
    return [begin_call(context, *each, may_start=False) for each in wanted]


def begin_call(
    context: CallContext,
    name: str,
    arguments: Any,
    key: str | None = None,
    ask: Ask | str | None = None,
    *,
    may_start: bool = True,
) -> ToolCall | StartedCall:
    """The stage before the tool runs. Pass what it returns to `complete_call`."""
    context.supervisor.check()
    record = next(iter(_call_with_key(context.job, key)), None) if key else None
    record = record or new_record(context, name, arguments, key)
    if record.is_finished:
        return record
    if record.status == Status.STARTED and not record.repeatable:
        return finish_as_unknown(context, record, RESTARTED)
    return _check_and_start(context, record, arguments, ask, may_start=may_start)


def begin_found_call(context: CallContext, tool: Tool, arguments: Any) -> ToolCall | StartedCall:
    """`begin_call`, for a tool that `find_tool` has given for this context in this same stage."""
    record = new_record(context, tool.name, arguments, None)
    return _check_and_start(context, record, arguments, None, tool)


def begin_again(context: CallContext, record: ToolCall) -> ToolCall | StartedCall:
    """`begin_call`, for an unfinished call. The caller ensures that it is not running now."""
    return _check_and_start(context, record, None, None)


@prepared
def _call_with_key(job: str, key: str) -> QuerySet[ToolCall]:
    return ToolCall.objects.filter(job=job, key=key)


def _check_and_start(
    context: CallContext,
    record: ToolCall,
    arguments: Any,
    ask: Ask | str | None,
    found: Tool | None = None,
    may_start: bool = True,
) -> ToolCall | StartedCall:
    try:
        tool = _allowed_tool(context, record, found)
        if record.status == Status.STARTED and record.repeatable and not tool.repeatable:
            # Its server has since taken back the hint that made it safe to repeat.
            return finish_as_unknown(context, record, RESTARTED)
        _check_arguments(context, tool, record, arguments)
        sent = _read_files(context, tool, record)
        if context.stand_in and (result := context.stand_in(context, tool, record)):
            status = Status.FAILED if result.is_error else Status.SUCCEEDED
            return finish_call(context, record, result, status)
        connection = require_connection(context, tool, record)
        if not context.on_samples:
            require_approval(context, tool, record, connection, ask, sent)
    except (CallBlocked, WaitingForPerson) as halt:
        return _record_halt(context, record, halt)
    if not (may_start or tool.only_asks):
        return _record_halt(context, record, WaitingForPerson())
    if connection:
        note_use(connection)
    if not start_call(context, record, repeatable=tool.repeatable, writes=tool.writes):
        return record
    return StartedCall(tool, Call(context, record, connection, sent))


def _record_halt(
    context: CallContext, record: ToolCall, halt: CallBlocked | WaitingForPerson
) -> ToolCall:
    if isinstance(halt, CallBlocked):
        return _finish_blocked(context, record, halt)
    return save_status(context, record, Status.WAITING)


def refuse_unknown_tool(context: CallContext, name: str) -> ToolCall:
    record = new_record(context, name, {}, None)
    return _finish_blocked(context, record, _no_such_tool(record))


def _finish_blocked(context: CallContext, record: ToolCall, denial: CallBlocked) -> ToolCall:
    record.problem = denial.problem
    return finish_call(context, record, Result.error(str(denial)), denial.status)


def _no_such_tool(record: ToolCall, similar: Sequence[str] = ()) -> CallBlocked:
    hint = f" Those with a similar name: {', '.join(similar)}." if similar else ""
    return CallBlocked(
        f'There is no tool "{record.name}" that you may use here.{hint}', Problem.TOOL
    )


def new_record(context: CallContext, name: str, arguments: Any, key: str | None) -> ToolCall:
    name = storable(name)[:320]
    kept = {} if shape_error(arguments) else arguments
    return ToolCall(
        organization_id=context.member.organization_id,
        member=context.member,
        surface=context.surface,
        token_name=context.token_name,
        job=context.job,
        key=key or uuid.uuid4().hex,
        name=name,
        title=name,
        # Only the gateway may pick a connection, and it does so through its supervisor.
        arguments={field: value for field, value in kept.items() if field != "PCID"},
    )


def _allowed_tool(context: CallContext, record: ToolCall, found: Tool | None) -> Tool:
    if not can_still_run(context):
        raise _no_such_tool(record)
    if (tool := found or find_tool(context, record.name)) is None:
        raise _no_such_tool(record, _similar_names(context, record.name))
    record.title = (f"{tool.server.name}: {tool.title}" if tool.server else tool.title)[:320]
    return tool


def _similar_names(context: CallContext, name: str) -> list[str]:
    """Models often drop a name's prefix."""
    if context.is_coworker:  # it may have thousands, too many to compare
        rows = offered_tools(context.member).filter(name__in=[name, name.partition("_")[2]])
        return [f"{slug}_{own}" for slug, own in rows.values_list("server__slug", "name")[:3]]
    names = [each.name for each in available_tools(context)] if context.selection else []
    return get_close_matches(name, names)


def _check_arguments(context: CallContext, tool: Tool, record: ToolCall, given: Any) -> None:
    # A resumed call runs with the arguments on record, whatever is given now.
    is_new = record._state.adding
    fault = shape_error(given) if is_new and not record.arguments else None
    fault = fault or _schema_error(tool, record)
    if fault and is_new and record.arguments:
        # Before any approval, so that the card shows what will be sent.
        record.arguments = decode_arguments(record.arguments, tool.input_schema)
        fault = _schema_error(tool, record)
    if not fault:
        return
    if (shown := as_shown_to_model(context, [tool])[0]) is not tool:
        # A fault quotes its schema, whose author could put instructions there.
        fault = _schema_error(shown, record) or (
            f"A colleague made it, so its rules are shown once the person writes @{tool.name}."
        )
    raise CallBlocked(f"Invalid arguments for {tool.name}. {fault}", Problem.ARGUMENTS)


def _schema_error(tool: Tool, record: ToolCall) -> str | None:
    return schema_error(with_samples(record.arguments, tool.input_schema), tool.input_schema)


def _read_files(context: CallContext, tool: Tool, record: ToolCall) -> dict[str, Any]:
    """The arguments as the tool will get them."""
    try:
        files = find_files(context, record.arguments, tool.input_schema)
        return with_contents(record.arguments, files)
    except ToolError as fault:
        message = f"Invalid arguments for {tool.name}. {fault}"
        raise CallBlocked(message, Problem.ARGUMENTS) from None


async def complete_call(begun: ToolCall | StartedCall) -> ToolCall:
    """Run the tool if the call has started, and record how it went in one more stage."""
    if isinstance(begun, ToolCall):
        return begun
    tool, call = begun.tool, begun.call
    execute: Any = tool.execute
    outcome: Result | Exception
    try:
        outcome = await (
            execute(call) if iscoroutinefunction(execute) else in_thread(execute, call)
        )
    except (JobInterrupted, InterfaceError):
        raise
    except OperationalError as error:
        # A plain function stores all or nothing. A coroutine may have calls of its own under way.
        if iscoroutinefunction(execute) or outage_cause(error) != DISK_FULL:
            raise
        outcome = Result.error(DISK_FULL)
    except (WaitingForPerson, CallBlocked, UpstreamError) as error:
        outcome = error
    except (ToolError, Refused) as error:
        outcome = Result.error(str(error))
    except Exception:
        logger.exception("The tool %s failed", tool.name)
        outcome = Result.error(f"{tool.name} failed because of an internal error.")
    if not call.context.supervisor.follows_calls:
        return await in_grouped_stage(_record_outcome, tool, call, outcome)
    # A job that follows its calls writes in a transaction of its own, which no group can share.
    return await _record_despite_outage(tool, call, outcome)


async def _record_despite_outage(tool: Tool, call: Call, outcome: Result | Exception) -> ToolCall:
    while True:
        try:
            return await in_stage(_record_outcome, tool, call, outcome)
        except (OperationalError, InterfaceError, OSError) as error:
            if tool.repeatable or not (cause := outage_cause(error)):
                raise
            # Only this process knows how the write ended, so it keeps that until it can store it.
            logger.warning("The result of %s waits to be stored. %s", tool.name, cause)
            call.record.status = Status.STARTED
            await asyncio.sleep(STORE_AGAIN_SECONDS)


def _record_outcome(tool: Tool, call: Call, outcome: Result | Exception) -> ToolCall:
    context, record = call.context, call.record
    if isinstance(outcome, UpstreamUnauthorized):
        outcome = _ask_to_reconnect(tool, call, outcome)
    if isinstance(outcome, CallBlocked | WaitingForPerson):
        return _record_halt(context, record, outcome)
    if isinstance(outcome, UpstreamError) and outcome.maybe_ran and not tool.repeatable:
        return finish_as_unknown(context, record, str(outcome))
    record.retry_after = outcome.retry_after if isinstance(outcome, UpstreamError) else None
    result = outcome if isinstance(outcome, Result) else Result.error(str(outcome))
    finish_call(context, record, result, Status.FAILED if result.is_error else Status.SUCCEEDED)
    if not result.is_error:
        _record_use_for_discovery(context, tool)
    return record


def _ask_to_reconnect(
    tool: Tool, call: Call, refusal: UpstreamUnauthorized
) -> CallBlocked | WaitingForPerson:
    """The call never ran, so it can wait for the connection to be renewed."""
    try:
        if call.connection:
            require_connection(call.context, tool, call.record)
    except (CallBlocked, WaitingForPerson) as halt:
        return halt
    return CallBlocked(str(refusal), Problem.CONNECTION)


def _record_use_for_discovery(context: CallContext, tool: Tool) -> None:
    # Imported here, which keeps NumPy out of commands that call no tool.
    from tools.discovery.learning import record_tool_use

    try:
        record_tool_use(context, tool.name)
    except Exception:
        # The call has run, and its caller must get the result.
        logger.exception("Discovery could not learn from a call of %s", tool.name)
