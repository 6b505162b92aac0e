"""The one path of a tool call."""

import logging
import uuid
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from django.db import InterfaceError, OperationalError

from connections.client import UpstreamError, UpstreamUnauthorized
from core.db.fields import storable
from core.errors import JobInterrupted, Refused
from tools.calls.arguments import decode_arguments, schema_fault, shape_fault
from tools.calls.context import Call, CallContext, ToolError, WaitingForPerson
from tools.calls.gates import CallBlocked, pass_approval, pass_connection
from tools.calls.records import finish, start, store, unknown_outcome
from tools.calls.results import Result
from tools.catalog import Tool, available_tools, find_tool, may_go_on
from tools.models import ToolCall

logger = logging.getLogger(__name__)

Status, Problem = ToolCall.Status, ToolCall.Problem

RESTARTED = "Pinkfish was restarted during this call."


def call_tool(
    context: CallContext, name: str, arguments: Any, key: str | None = None, ask: str | None = None
) -> ToolCall:
    """Make a call, or take up the one that has this `key` in the job.

    The record comes back finished, or waiting for a person; call again with its key to go on.
    A finished call is never made again. `ask` demands an approval that the tool itself may not.
    """
    record = ToolCall.objects.filter(job=context.job, key=key).first() if key else None
    record = record or _new_record(context, name, arguments, key)
    if record.is_finished:
        return record
    if record.status == Status.STARTED and not record.repeatable:
        return unknown_outcome(context, record, RESTARTED)
    return take_up(context, record, arguments, ask)


def take_up(
    context: CallContext, record: ToolCall, arguments: Any = None, ask: str | None = None
) -> ToolCall:
    """Carry an unfinished call through every check. The caller knows that it is not under way."""
    try:
        tool = _allowed_tool(context, record)
        if record.status == Status.STARTED and record.repeatable and not tool.repeatable:
            # Its server has since taken back the hint that made it safe to repeat.
            return unknown_outcome(context, record, RESTARTED)
        _check_arguments(tool, record, arguments)
        connection = pass_connection(context, tool, record)
        pass_approval(context, tool, record, connection, ask)
        if not start(context, record, repeatable=tool.repeatable):
            return record
        return _execute(tool, Call(context, record, connection))
    except CallBlocked as denial:
        return _deny(context, record, denial)
    except WaitingForPerson:
        return store(context, record, Status.WAITING)


def refuse_unknown(context: CallContext, name: str) -> ToolCall:
    """Put on record an attempt at a tool that `find_tool` did not give."""
    record = _new_record(context, name, {}, None)
    return _deny(context, record, _no_such_tool(record))


def _deny(context: CallContext, record: ToolCall, denial: CallBlocked) -> ToolCall:
    record.problem = denial.problem
    return finish(context, record, Result.error(str(denial)), denial.status)


def _no_such_tool(record: ToolCall, similar: Sequence[str] = ()) -> CallBlocked:
    hint = f" Those with a similar name: {', '.join(similar)}." if similar else ""
    return CallBlocked(
        f'There is no tool "{record.name}" that you may use here.{hint}', Problem.TOOL
    )


def _new_record(context: CallContext, name: str, arguments: Any, key: str | None) -> ToolCall:
    name = storable(name)[:320]
    kept = {} if shape_fault(arguments) else arguments
    return ToolCall(
        organization_id=context.member.organization_id,
        member=context.member,
        surface=context.surface,
        job=context.job,
        key=key or uuid.uuid4().hex,
        name=name,
        title=name,
        # Only the gateway may pick a connection, and it does so through its supervisor.
        arguments={field: value for field, value in kept.items() if field != "PCID"},
    )


def _allowed_tool(context: CallContext, record: ToolCall) -> Tool:
    if not may_go_on(context):
        raise _no_such_tool(record)
    if (tool := find_tool(context, record.name)) is None:
        # Models often drop a name's prefix. Without a selection there may be thousands to compare.
        names = [each.name for each in available_tools(context)] if context.selection else []
        raise _no_such_tool(record, get_close_matches(record.name, names))
    record.title = (f"{tool.server.name}: {tool.title}" if tool.server else tool.title)[:320]
    return tool


def _check_arguments(tool: Tool, record: ToolCall, given: Any) -> None:
    # A call that is taken up runs with the arguments on record, whatever is given now.
    is_new = record._state.adding
    fault = shape_fault(given) if is_new and not record.arguments else None
    fault = fault or schema_fault(record.arguments, tool.input_schema)
    if fault and is_new and record.arguments:
        # Before any approval, so that the card shows what will be sent.
        record.arguments = decode_arguments(record.arguments, tool.input_schema)
        fault = schema_fault(record.arguments, tool.input_schema)
    if fault:
        raise CallBlocked(f"Invalid arguments for {tool.name}. {fault}", Problem.ARGUMENTS)


def _execute(tool: Tool, call: Call) -> ToolCall:
    context, record = call.context, call.record
    try:
        result = tool.execute(call)
    except (WaitingForPerson, JobInterrupted, CallBlocked, OperationalError, InterfaceError):
        raise
    except UpstreamUnauthorized as error:
        if call.connection:
            # The call never ran, so it can wait for the connection to be renewed.
            pass_connection(context, tool, record)
        raise CallBlocked(str(error), Problem.CONNECTION) from None
    except UpstreamError as error:
        if error.maybe_ran and not tool.repeatable:
            return unknown_outcome(context, record, str(error))
        result = Result.error(str(error))
    except (ToolError, Refused) as error:
        result = Result.error(str(error))
    except Exception:
        logger.exception("The tool %s failed", tool.name)
        result = Result.error(f"{tool.name} failed because of an internal error.")
    finish(context, record, result, Status.FAILED if result.is_error else Status.SUCCEEDED)
    if not result.is_error:
        _teach_discovery(context, tool)
    return record


def _teach_discovery(context: CallContext, tool: Tool) -> None:
    # Imported here, which keeps NumPy out of commands that call no tool.
    from tools.discovery.learning import note_success

    try:
        note_success(context, tool.name)
    except Exception:
        # The call has run, and its caller must get the result.
        logger.exception("Discovery could not learn from a call of %s", tool.name)
