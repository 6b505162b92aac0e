"""Who hears of a server's progress and answers its questions during a call.

The call stays open meanwhile, and is never made anew: an answer cannot repeat a write.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.utils import timezone
from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from approvals.models import Pause
from approvals.pauses import open_pause, settle_all
from connections.client.endpoint import Json
from connections.client.exchange import (
    CANCEL,
    DECLINE,
    MAX_MINUTES_TO_ANSWER,
    MODES,
    NO_LISTENER,
    NOT_IN_TIME,
    Listener,
    Unanswered,
    link_host,
)
from connections.models import Server
from core.db.fields import storable
from core.errors import JobInterrupted
from core.stages import in_stage
from tools.calls.context import Call
from tools.calls.gates import CallBlocked, pauses_of, require_connection
from tools.catalog import can_still_run, find_tool

POLL_SECONDS = 0.25

Answers = dict[str, Json]


def listener_for(server: Server, call: Call) -> Listener:
    supervisor = call.context.supervisor
    if call.context.attended and supervisor.is_watched:
        listener = Listener(ask=partial(_ask_by_cards, server, call), modes=MODES)
    else:
        # A script's caller knows nothing of the calls inside it.
        listener = NO_LISTENER if call.record.parent_key else supervisor.listener
    listener = replace(listener, person=str(call.context.member.pk))
    if listener.ask is None:
        return listener
    return replace(listener, ask=partial(_ask_and_check_access, listener.ask, call))


async def _ask_and_check_access(
    ask: Callable[[dict[str, Json]], Awaitable[Answers]], call: Call, questions: dict[str, Json]
) -> Answers:
    answers = await ask(questions)
    await in_stage(_require_access, call)
    return answers


def _require_access(call: Call) -> None:
    context = replace(call.context, attended=False)
    if not (can_still_run(context) and (tool := find_tool(context, call.record.name))):
        raise Unanswered("The tool is no longer available to you.")
    try:
        require_connection(context, tool, call.record)
    except CallBlocked as denial:
        raise Unanswered(str(denial)) from None


async def _ask_by_cards(server: Server, call: Call, questions: dict[str, Json]) -> Answers:
    try:
        return {key: await _ask_by_card(server, call, each) for key, each in questions.items()}
    except JobInterrupted:
        raise Unanswered("The run was interrupted before anyone answered.") from None


async def _ask_by_card(server: Server, call: Call, question: Json) -> Json:
    supervisor = call.context.supervisor
    try:
        pause = await in_stage(_open_card, server, call, question)
        while pause.is_pending:
            since = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)
            await in_stage(pause.refresh_from_db, fields=["status", "answer", "decided_by"])
            supervisor.note_waiting(since)
            supervisor.check()
    except BaseException:
        await in_stage(_close_cards, call)
        raise
    if pause.state == Pause.Status.EXPIRED:
        raise Unanswered(NOT_IN_TIME)
    if pause.state == Pause.Status.ANSWERED:
        return {"action": "accept", "content": pause.answer}
    return DECLINE if pause.decider else CANCEL


def _open_card(server: Server, call: Call, question: Json) -> Pause:
    context, record, message = call.context, call.record, storable(question["message"])
    details: Json = {"question": message, "server": server.name}
    if question.get("mode") == "url":
        link = {"url": question["url"], "host": link_host(question["url"])}
        details |= {"link": link, "form": _as_form({})}
    else:
        details["form"] = _as_form(question["requestedSchema"])
    with context.supervisor.writing():
        # A call that is repeated after a crash may have left one.
        _close_cards(call)
        pause = open_pause(
            context.member,
            Pause.Kind.QUESTION,
            f"{server.name} asks: {message}",
            job=record.job,
            key=record.key,
            details=details,
            expires_at=timezone.now() + timedelta(minutes=MAX_MINUTES_TO_ANSWER),
        )
        context.supervisor.paused(pause)
    return pause


def _close_cards(call: Call) -> None:
    cards = pauses_of(call.record, Pause.Kind.QUESTION)
    settle_all(cards, Pause.Status.REJECTED, "The server no longer waits for an answer.")


def _as_form(schema: Json) -> Json:
    fields = {name: _with_titles(each) for name, each in schema.get("properties", {}).items()}
    form = {"type": "object", "properties": fields, "required": schema.get("required") or []}
    try:
        Draft202012Validator.check_schema(form, format_checker=FormatChecker(formats=()))
    except (SchemaError, RecursionError):
        raise Unanswered("Its form is not a valid JSON Schema.") from None
    return form


def _with_titles(field: Json) -> Json:
    """`enumNames` is MCP's older way to label choices."""
    match field:
        case {"enum": list(values), "enumNames": list(names), **rest} if len(values) == len(names):
            titled = zip(values, names, strict=True)
            return rest | {"oneOf": [{"const": value, "title": name} for value, name in titled]}
    return field
