"""The agent loop: a model's turn, its calls, the next turn. It resumes from stored turns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from django.db.models import QuerySet

from agents.llm.messages import Message, Reply
from agents.loop.history import (
    call_key,
    earlier_messages,
    replies_with_results,
    stored_reply,
    user_message,
)
from agents.loop.turns import TurnRequest, prepare_turn, take_turn
from agents.loop.typed_answers import MAX_ANSWERS, Schema, with_corrections
from agents.models import AgentVersion
from agents.testing.samples import on_samples
from core.db.prepared import prepared
from core.schemas.output import WrongAnswer, read_answer
from core.stages import in_stage, in_thread
from runs.models import Run, Surface, Turn
from runs.supervisor import ModelFailed, RunFailed, RunSupervisor
from tools.calls.call_path import WantedCall, call_in_order
from tools.calls.context import CallContext, ToolError, Via, WaitingForPerson
from tools.catalog import can_still_run
from tools.discovery.mentions import find_mentions
from tools.models import ToolCall

# Some servers report a call that was cut off as finished. The model would try it to no end.
MAX_UNREADABLE_TURNS = 3

Answer = str | dict[str, Any]


async def run_agent(run: Run, context: CallContext) -> Answer:
    if run.version is None:
        raise RunFailed("The agent was deleted.")
    if run.surface == Surface.TEST:
        context = await in_stage(on_samples, run, context)
    if run.version.selection.everything:
        context = replace(context, chosen=frozenset())
    if "@" in run.input["message"]:
        context = await in_stage(_with_mentions, context, run.version, run.input["message"])
    return await run_agent_loop(
        context, run.version, lambda: [*earlier_messages(run), user_message(run)]
    )


def _with_mentions(context: CallContext, version: AgentVersion, message: str) -> CallContext:
    mentions = find_mentions(_inside(context, version), message)
    if context.chosen is not None:
        context = replace(context, chosen=frozenset(e.key for e in mentions if e.is_choice))
    return replace(context, named=frozenset(each.key for each in mentions))


def _inside(outer: CallContext, version: AgentVersion) -> CallContext:
    via = Via(f"agent:{version.agent_id}", str(version.pk))
    return replace(outer, selection=version.selection, via=(*outer.via, via))


async def run_agent_loop(
    outer: CallContext,
    version: AgentVersion,
    read_opening: Callable[[], Sequence[Message]],
    thread: str = "",
    output_schema: Schema | None = None,
) -> Answer:
    """The agent's answer to its opening messages, as the identity of `outer`, with its own tools.

    With `output_schema`, or else the version's, the answer is an object that fits it.
    Raises `WaitingForPerson` while a call waits, or `RunFailed`.
    """
    context = _inside(outer, version)
    run = RunSupervisor.of(context).run
    schema = output_schema or version.output_schema
    opening = cache(read_opening)
    turns: list[Turn] = []
    records: list[ToolCall] = []

    def prepare_next_turn() -> TurnRequest:
        if not can_still_run(context):
            raise RunFailed("This agent is no longer available to you.", "Access was lost.")
        turn = Turn(run=run, thread=thread, number=len(turns) + 1)
        said = replies_with_results(turns, records)
        history = [*opening(), *(with_corrections(said, schema) if schema else said)]
        return prepare_turn(context, version, history, turn, schema)

    def find_place() -> TurnRequest | None:
        turns.extend(_turns_of(run, thread))
        if not turns:
            return prepare_next_turn()
        records.extend(run.calls().only("key", "status", "summary"))
        return None

    request = await in_stage(find_place)
    while True:
        if request:
            turns.append(await take_turn(request))
        reply = stored_reply(turns[-1])
        if reply.calls:
            records.extend(await _make_calls(context, turns[-1]))
            _require_readable_calls(turns)
        elif not schema:
            return _final_answer(run, reply)
        elif (answer := await in_thread(_typed_answer, turns, schema)) is not None:
            return answer
        request = await in_stage(prepare_next_turn)


def _final_answer(run: Run, reply: Reply) -> str:
    """A cut-off reply fails the run, unless a person is there to ask for the rest."""
    if reply.is_cut_off and not (run.attended and run.program == "agent"):
        raise ModelFailed("The reply was cut off at the model's output limit.")
    return reply.text


def _typed_answer(turns: Sequence[Turn], schema: Schema) -> dict[str, Any] | None:
    """The last turn's answer, or None if the model should be asked again."""
    try:
        return read_answer(turns[-1].reply["text"], schema)
    except WrongAnswer as fault:
        if sum(not turn.reply["calls"] for turn in turns) < MAX_ANSWERS:
            return None
        # Within a call it is that call's failure, which a step may retry or pass over.
        raise (ToolError if turns[-1].thread else RunFailed)(
            f"The answer did not fit the output schema, {MAX_ANSWERS} times. {fault}"
        ) from None


def _require_readable_calls(turns: Sequence[Turn]) -> None:
    unreadable = [
        any(isinstance(call.arguments, str) for call in stored_reply(turn).calls)
        for turn in turns[-MAX_UNREADABLE_TURNS:]
    ]
    if sum(unreadable) == MAX_UNREADABLE_TURNS:
        raise ModelFailed(
            f"The model's arguments were cut off or not JSON {MAX_UNREADABLE_TURNS} times in a "
            "row. Those calls were not made."
        )


@prepared
def _turns_of(run: Run, thread: str) -> QuerySet[Turn]:
    return Turn.objects.filter(run=run.pk, thread=thread)


async def _make_calls(context: CallContext, turn: Turn) -> list[ToolCall]:
    wanted = [
        WantedCall(call.name, call.arguments, call_key(turn, index))
        for index, call in enumerate(stored_reply(turn).calls)
    ]
    records = await call_in_order(context, wanted)
    if not context.attended:
        await in_stage(_require_connections, context, turn.thread)
    if not all(record.is_finished for record in records):
        raise WaitingForPerson
    return records


def _require_connections(context: CallContext, thread: str) -> None:
    """Fail an unattended run that lacks a connection: an apology would count as success."""
    calls = RunSupervisor.of(context).run.calls().filter(key__startswith=thread and f"{thread}/")
    if lacking := calls.filter(problem=ToolCall.Problem.CONNECTION).only("summary").first():
        raise RunFailed(lacking.summary, "No usable connection.")
