"""Passing a server's questions to the caller, and its answers back.

The process that made the call holds it open. An answer is a request of its own, which may reach
any process, so it goes through a `RelayedQuestion` row, and never starts a call.
"""

import asyncio
import json
import secrets
import uuid
from collections.abc import Collection
from functools import partial
from typing import Any

from django.utils import timezone
from mcp_types import CLIENT_CAPABILITIES_META_KEY

from accounts.models.tokens import Token
from connections.client.exchange import ELICIT, MODES, Listener, Unanswered
from core.stages import in_stage
from gateway.abandoned_writes import Delivery
from gateway.calls import Later, already
from gateway.json_rpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    QUESTION_ID,
    Json,
    JsonRpcError,
    Reply,
    Request,
)
from gateway.leases import QUESTION_LEASE, active_calls
from gateway.models import RelayedQuestion
from gateway.pending_calls import call_digest
from tools.calls.records import unknown_outcome_message

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.02, 0.25
SESSION_HEADER = "mcp-session-id"
ACTIONS = ("accept", "decline", "cancel")


def declared_modes(capabilities: Any) -> list[str]:
    """The kinds of elicitation that a client with these capabilities can show."""
    declared = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    if not isinstance(declared, dict):
        return []
    return [mode for mode in MODES if mode in declared] or ["form"]


def session_headers(capabilities: Any) -> dict[str, str]:
    """Before 2026-07-28 a client declares them once, so its session's id holds them for us."""
    modes = declared_modes(capabilities)
    return {SESSION_HEADER: ".".join([*modes, secrets.token_hex(16)])} if modes else {}


def listen_with_handshake(token: Token, delivery: Delivery, headers: dict[str, str]) -> None:
    modes: Collection[str] = ()
    if (session := headers.get(SESSION_HEADER)) and delivery.channel.takes_events:
        modes = [mode for mode in MODES if mode in session.split(".")]
    _listen(token, delivery, partial(_ask_on_stream, token, delivery) if modes else None, modes)


def listen_with_envelope(token: Token, delivery: Delivery, request: Request, slug: str) -> None:
    modes = declared_modes(request.params["_meta"].get(CLIENT_CAPABILITIES_META_KEY))
    ask = partial(_ask_by_result, token, delivery, request, slug) if modes else None
    _listen(token, delivery, ask, modes)


def _listen(token: Token, delivery: Delivery, ask: Any, modes: Collection[str]) -> None:
    channel = delivery.channel
    progress = None if channel.progress_token is None else channel.report_progress
    delivery.listener = Listener(progress, ask, modes, str(token.member.pk))


async def _ask_on_stream(
    token: Token, delivery: Delivery, questions: dict[str, Json]
) -> dict[str, Json]:
    answers: dict[str, Json] = {}
    for key, question in questions.items():
        row = await _store(token, delivery, "", {key: question})
        asked = {"id": f"{QUESTION_ID}{row.pk}", "method": ELICIT, "params": question}
        if question.get("mode") == "url":
            asked["params"] = {"elicitationId": str(row.pk)} | question
        delivery.channel.send(asked)
        try:
            answers |= await _wait_for_answers(row, delivery)
        except asyncio.CancelledError:
            withdrawn = {"requestId": asked["id"]}
            delivery.channel.send({"method": "notifications/cancelled", "params": withdrawn})
            raise
        finally:
            await in_stage(RelayedQuestion.objects.filter(pk=row.pk).delete)
    return answers


def store_answer(token: Token, response: Json) -> None:
    """Take a client's response to `_ask_on_stream`. Anything but a valid result cancels."""
    row = _find(token, str(response.get("id")).removeprefix(QUESTION_ID), "")
    if row:
        given: Any = response.get("result")
        answer = given if _is_answer(given) else {"action": "cancel"}
        _store_once(row, dict.fromkeys(row.questions, answer))


async def _ask_by_result(
    token: Token, delivery: Delivery, request: Request, slug: str, questions: dict[str, Json]
) -> dict[str, Json]:
    # A server that keeps no state takes answers with the first request.
    if delivery.question_id is None and (given := _answers_in(request, questions)):
        request.params.pop("inputResponses")
        return given
    row = await _store(token, delivery, _subject(token, request, slug), questions)
    reply = request.reply(_input_required(row))
    if delivery.question_id:
        await pass_on_reply(delivery, reply)
    else:
        delivery.channel.reply_early(reply)
    delivery.question_id = row.pk
    return await _wait_for_answers(row, delivery)


async def pass_on_reply(delivery: Delivery, reply: Reply) -> None:
    """Leave `reply` for the request that answers the call's latest question."""
    row = RelayedQuestion.objects.filter(pk=delivery.question_id)  # type: ignore[misc]
    await in_stage(row.update, reply=json.loads(reply.body))


def continue_request(token: Token, request: Request, slug: str) -> Later[Json]:
    """For a request with a `requestState`. However often it is sent, the call goes on once."""
    row = _find(token, request.params["requestState"], _subject(token, request, slug))
    if row is None:
        raise JsonRpcError(INVALID_PARAMS, "This requestState is not valid, or has expired.")
    if answers := _answers_in(request, row.questions):
        _store_once(row, answers)
    elif row.answers is None and row.reply is None:
        return already(_input_required(row))
    return partial(_wait_for_reply, row)


async def _wait_for_reply(row: RelayedQuestion) -> Json:
    seconds = FIRST_POLL_SECONDS
    while row.reply is None:
        if row.leased_until < timezone.now():
            cause = "Pinkfish was restarted during this call."
            raise JsonRpcError(INTERNAL_ERROR, unknown_outcome_message(cause))
        seconds = await _look_again(row, seconds, "reply", "leased_until")
    if error := row.reply.get("error"):
        raise JsonRpcError(error["code"], error["message"], data=error.get("data"))
    result: Json = row.reply["result"]
    return result


async def _wait_for_answers(row: RelayedQuestion, delivery: Delivery) -> dict[str, Json]:
    seconds = FIRST_POLL_SECONDS
    while row.answers is None:
        if delivery.has_given_up:
            raise Unanswered("The caller left without answering.")
        seconds = await _look_again(row, seconds, "answers")
    answers: dict[str, Json] = row.answers
    return answers


async def _look_again(row: RelayedQuestion, seconds: float, *fields: str) -> float:
    await asyncio.sleep(seconds)
    await in_stage(row.refresh_from_db, fields=list(fields))
    return min(seconds * 1.5, LAST_POLL_SECONDS)


async def _store(
    token: Token, delivery: Delivery, subject: str, questions: dict[str, Json]
) -> RelayedQuestion:
    job = f"question.{uuid.uuid4().hex}"
    delivery.held.enter_context(active_calls.holding(job))
    return await in_stage(
        RelayedQuestion.objects.create,
        member_id=token.member.pk,
        job=job,
        subject=subject,
        questions=questions,
        leased_until=QUESTION_LEASE.new_end(),
    )


def _find(token: Token, given_id: Any, subject: str) -> RelayedQuestion | None:
    try:
        pk = uuid.UUID(str(given_id))
    except ValueError:
        return None
    return RelayedQuestion.objects.filter(pk=pk, member=token.member.pk, subject=subject).first()


def _store_once(row: RelayedQuestion, answers: dict[str, Json]) -> None:
    RelayedQuestion.objects.filter(pk=row.pk, answers__isnull=True).update(answers=answers)


def _subject(token: Token, request: Request, slug: str) -> str:
    asked = {name: request.params.get(name) or None for name in ("name", "uri", "arguments")}
    return call_digest(token.tool_set_id, f"{slug} {request.method}", asked, None)


def _input_required(row: RelayedQuestion) -> Json:
    requests = {key: {"method": ELICIT, "params": each} for key, each in row.questions.items()}
    return {"resultType": "input_required", "inputRequests": requests, "requestState": str(row.pk)}


def _answers_in(request: Request, questions: dict[str, Json]) -> dict[str, Json] | None:
    given = request.params.get("inputResponses")
    if isinstance(given, dict) and all(_is_answer(given.get(key)) for key in questions):
        return {key: given[key] for key in questions}
    return None


def _is_answer(given: Any) -> bool:
    return (
        isinstance(given, dict)
        and given.get("action") in ACTIONS
        and isinstance(given.get("content"), dict | None)
    )
