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
from tools.calls.arguments import decode_arguments, schema_error, shape_error
from tools.calls.context import Call, CallContext, ToolError, WaitingForPerson
from tools.calls.gates import CallBlocked, require_approval, require_connection
from tools.calls.records import finish_as_unknown, finish_call, save_status, start_call
from tools.calls.results import Result
from tools.catalog import Tool, available_tools, can_still_run, find_tool
from tools.models import ToolCall

logger = logging.getLogger(__name__)

Status, Problem = ToolCall.Status, ToolCall.Problem

RESTARTED = "Pinkfish was restarted during this call."


def call_tool(
    context: CallContext, name: str, arguments: Any, key: str | None = None, ask: str | None = None
) -> ToolCall:
    """Make a call, or resume the job's call that has this `key`.

    Returns its record, finished or waiting for a person; call again with the key to resume it. A
    finished call is never made again. `ask` requires an approval even if the tool does not.
    """
    record = ToolCall.objects.filter(job=context.job, key=key).first() if key else None
    record = record or _new_record(context, name, arguments, key)
    if record.is_finished:
        return record
    if record.status == Status.STARTED and not record.repeatable:
        return finish_as_unknown(context, record, RESTARTED)
    return resume_call(context, record, arguments, ask)


def resume_call(
    context: CallContext, record: ToolCall, arguments: Any = None, ask: str | None = None
) -> ToolCall:
    """Check an unfinished call again and run it. The caller ensures that it is not running now."""
    try:
        tool = _allowed_tool(context, record)
        if record.status == Status.STARTED and record.repeatable and not tool.repeatable:
            # Its server has since taken back the hint that made it safe to repeat.
            return finish_as_unknown(context, record, RESTARTED)
        _check_arguments(tool, record, arguments)
        connection = require_connection(context, tool, record)
        require_approval(context, tool, record, connection, ask)
        if not start_call(context, record, repeatable=tool.repeatable):
            return record
        return _execute(tool, Call(context, record, connection))
    except CallBlocked as denial:
        return _finish_blocked(context, record, denial)
    except WaitingForPerson:
        return save_status(context, record, Status.WAITING)


def refuse_unknown_tool(context: CallContext, name: str) -> ToolCall:
    record = _new_record(context, name, {}, None)
    return _finish_blocked(context, record, _no_such_tool(record))


def _finish_blocked(context: CallContext, record: ToolCall, denial: CallBlocked) -> ToolCall:
    record.problem = denial.problem
    return finish_call(context, record, Result.error(str(denial)), denial.status)


def _no_such_tool(record: ToolCall, similar: Sequence[str] = ()) -> CallBlocked:
    hint = f" Those with a similar name: {', '.join(similar)}." if similar else ""
    return CallBlocked(
        f'There is no tool "{record.name}" that you may use here.{hint}', Problem.TOOL
    )


def _new_record(context: CallContext, name: str, arguments: Any, key: str | None) -> ToolCall:
    name = storable(name)[:320]
    kept = {} if shape_error(arguments) else arguments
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
    if not can_still_run(context):
        raise _no_such_tool(record)
    if (tool := find_tool(context, record.name)) is None:
        # Models often drop a name's prefix. Without a selection there may be thousands to compare.
        names = [each.name for each in available_tools(context)] if context.selection else []
        raise _no_such_tool(record, get_close_matches(record.name, names))
    record.title = (f"{tool.server.name}: {tool.title}" if tool.server else tool.title)[:320]
    return tool


def _check_arguments(tool: Tool, record: ToolCall, given: Any) -> None:
    # A resumed call runs with the arguments on record, whatever is given now.
    is_new = record._state.adding
    fault = shape_error(given) if is_new and not record.arguments else None
    fault = fault or schema_error(record.arguments, tool.input_schema)
    if fault and is_new and record.arguments:
        # Before any approval, so that the card shows what will be sent.
        record.arguments = decode_arguments(record.arguments, tool.input_schema)
        fault = schema_error(record.arguments, tool.input_schema)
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
            require_connection(context, tool, record)
        raise CallBlocked(str(error), Problem.CONNECTION) from None
    except UpstreamError as error:
        if error.maybe_ran and not tool.repeatable:
            return finish_as_unknown(context, record, str(error))
        result = Result.error(str(error))
    except (ToolError, Refused) as error:
        result = Result.error(str(error))
    except Exception:
        logger.exception("The tool %s failed", tool.name)
        result = Result.error(f"{tool.name} failed because of an internal error.")
    finish_call(context, record, result, Status.FAILED if result.is_error else Status.SUCCEEDED)
    if not result.is_error:
        _record_use_for_discovery(context, tool)
    return record


def _record_use_for_discovery(context: CallContext, tool: Tool) -> None:
    # Imported here, which keeps NumPy out of commands that call no tool.
    from tools.discovery.learning import record_tool_use

    try:
        record_tool_use(context, tool.name)
    except Exception:
        # The call has run, and its caller must get the result.
        logger.exception("Discovery could not learn from a call of %s", tool.name)
