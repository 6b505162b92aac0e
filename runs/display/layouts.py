"""Laying a timeline out as blocks: as a chat, or step by step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from accounts.models import Member
from runs.display.blocks import Block
from runs.display.summary import Step, call_duration, summarize_item
from runs.keys import ITEM_MARK, item_numbers, step_of
from runs.models import Run, Surface
from runs.sources import shown_sources
from runs.timeline import (
    BaseItem,
    Call,
    Error,
    Item,
    Message,
    Paused,
    Retry,
    Skipped,
    Text,
    Timeline,
    Warned,
    walk_calls,
)
from tools.artifacts import is_file_object
from tools.embedded.services.chat import ASK
from tools.models import ToolCall

CHAT_SURFACES = (Surface.CHAT, Surface.PREVIEW)
UNKNOWN = ToolCall.Status.UNKNOWN
# Of a loop's calls that went well. Any other is always listed.
MAX_LOOP_CALLS_LISTED = 1000


@dataclass(frozen=True)
class Loop:
    step: str
    total: int
    done: int
    failed: int


@dataclass(frozen=True)
class Picture:
    block: Block
    loops: Mapping[str, Loop]  # by the id of each step that is, or is in, a loop


# By program, what draws a run above its timeline.
PICTURES: dict[str, Callable[[Run], Picture]] = {}
# By tool, the label and path of a link to what a call made, if it made anything.
LINKS: dict[str, Callable[[ToolCall], tuple[str, str] | None]] = {}


def block_id(timeline: Timeline, item: BaseItem) -> str:
    return f"run-{timeline.run.pk}-{item.number}"


def lay_out_chat(timeline: Timeline, viewer: Member) -> Block:
    """Calls fold into one line. What the person needs from them stands outside it."""
    blocks: list[Block] = []
    for group in _group_calls(timeline.items):
        if calls := [item for item in group if isinstance(item, Call)]:
            blocks += [
                _folded_calls_block(timeline, viewer, calls),
                *_outcome_blocks(timeline, viewer, calls),
            ]
        blocks += [
            _item_block(timeline, viewer, item) for item in group if not isinstance(item, Call)
        ]
    if attempts := timeline.replaced:
        changes = sum(change.count for each in attempts for change in each.changes)
        earlier = {"attempts": attempts, "changes": changes}
        blocks.insert(1, Block(f"run-{timeline.run.pk}-replaced", "replaced", earlier))
    if citations := shown_sources(timeline):
        own_id = f"run-{timeline.run.pk}-sources"
        blocks.append(Block(own_id, "sources", {"citations": citations}, str(len(citations))))
    is_silent = timeline.status == Run.Status.SUCCEEDED and len(timeline.items) == 1
    state = "silent" if is_silent else timeline.status
    facts = {"state": state, "until": timeline.waits_until}
    version = f"{state}-{timeline.waits_until or ''}"
    blocks.append(Block(f"run-{timeline.run.pk}-state", "state", facts, version))
    if timeline.is_finished:
        reply = "\n\n".join(item.text.strip() for item in timeline.items if isinstance(item, Text))
        blocks.append(Block(f"run-{timeline.run.pk}-actions", "actions", {"reply": reply}))
    return Block(f"run-{timeline.run.pk}", "run", {"run": timeline.run}, children=blocks)


def lay_out_steps(timeline: Timeline, viewer: Member) -> Block:
    """The run's facts and each step with its time. Only the run-as member gets the content."""
    run = timeline.run
    is_own = run.run_as_id == viewer.pk
    in_doubt = any(each.record.status == UNKNOWN for each in walk_calls(timeline.items))
    context = {"run": run, "is_own": is_own, "in_doubt": in_doubt}
    version = f"{run.status}-{in_doubt}-{run.input_tokens}-{run.output_tokens}-{run.cost_usd}"
    blocks = [Block(f"run-{run.pk}-facts", "facts", context, version)]
    picture = PICTURES[run.program](run) if run.program in PICTURES else None
    if picture:
        blocks.append(picture.block)
    shows_data = is_own and run.program != "agent"
    if shows_data and run.input:
        blocks.append(Block(f"run-{run.pk}-input", "data", {"label": "Input", "value": run.input}))
        given = (e for v in run.input.values() for e in (v if isinstance(v, list) else [v]))
        if files := [each for each in given if is_file_object(each)]:
            blocks.append(Block(f"run-{run.pk}-input-files", "files", {"files": files}))
    for loop, items in _group_by_loop(timeline.items, picture.loops if picture else {}):
        block = (
            _loop_block(timeline, viewer, loop, items)
            if loop
            else _visible_block(timeline, viewer, items[0])
        )
        blocks.append(replace(block, offset=items[0].at - run.created_at))
        if is_own:
            blocks += _outcome_blocks(timeline, viewer, items)
    if run.output is not None and (shows_data or (is_own and isinstance(run.output, dict))):
        output = {"label": "Output", "value": run.output}
        blocks.append(Block(f"run-{run.pk}-output", "data", output))
    return Block(f"run-{run.pk}", "run", children=blocks)


def _visible_block(timeline: Timeline, viewer: Member, item: Item) -> Block:
    if timeline.run.run_as_id == viewer.pk:
        return _item_block(timeline, viewer, item)
    return _step_block(timeline, summarize_item(item))


def _group_by_loop(
    items: Iterable[Item], loops: Mapping[str, Loop]
) -> list[tuple[Loop | None, list[Item]]]:
    """Each loop gathers its items where it began. Any other item, such as a card, stands alone."""
    groups: dict[Loop | Item, tuple[Loop | None, list[Item]]] = {}
    for item in items:
        key = item.record.key if isinstance(item, Call) else getattr(item, "step", "")
        loop = loops.get(step_of(key)) if ITEM_MARK in key else None
        groups.setdefault(loop or item, (loop, []))[1].append(item)
    return list(groups.values())


def _loop_block(timeline: Timeline, viewer: Member, loop: Loop, items: list[Item]) -> Block:
    listed = items[:MAX_LOOP_CALLS_LISTED] + [
        item
        for item in items[MAX_LOOP_CALLS_LISTED:]
        if isinstance(item, Call) and item.record.status != ToolCall.Status.SUCCEEDED
    ]
    left_out = len(items) - len(listed)
    return Block(
        f"{block_id(timeline, items[0])}-loop",
        "loop",
        {"loop": loop, "left_out": left_out},
        f"{loop.total}-{loop.done}-{loop.failed}-{left_out}",
        [_visible_block(timeline, viewer, item) for item in listed],
    )


def _group_calls(items: Iterable[Item]) -> list[list[Item]]:
    """Calls in a row, with their pauses. A call of a later turn starts anew after a pause."""
    groups: list[list[Item]] = []
    turn = None  # of the last call in the last group, if that has calls
    for item in items:
        if isinstance(item, Call):
            # A question shows as its card.
            if item.record.name == ASK and item.record.status != ToolCall.Status.REFUSED:
                turn = turn if turn == _turn_of(item) else None
                continue
            joins = turn == _turn_of(item) or (bool(turn) and isinstance(groups[-1][-1], Call))
            turn = _turn_of(item)
        else:
            joins = bool(turn) and isinstance(item, Paused)
            turn = turn if joins else None
        if not joins:
            groups.append([])
        groups[-1].append(item)
    return groups


def _turn_of(call: Call) -> str:
    return call.record.key.partition(".")[0]


def _folded_calls_block(timeline: Timeline, viewer: Member, calls: list[Call]) -> Block:
    records = [call.record for call in calls]
    running = [each.title for each in records if each.status == ToolCall.Status.STARTED]
    failures = sum(each.is_error for each in records)
    return Block(
        f"{block_id(timeline, calls[0])}-fold",
        "fold",
        {"count": len(calls), "running": running[-1:], "failures": failures},
        "-".join(each.status for each in records),
        [_item_block(timeline, viewer, call) for call in calls],
    )


def _outcome_blocks(timeline: Timeline, viewer: Member, items: Iterable[Item]) -> Iterator[Block]:
    """The files and links that calls made, the connections that they lacked, and their doubts."""
    run, reported = timeline.run, set()
    for call in walk_calls(items):
        record, own_id = call.record, block_id(timeline, call)
        if call.artifacts:
            count = str(len(call.artifacts))
            yield Block(f"{own_id}-files", "files", {"files": call.artifacts}, count)
        has_link = record.status == ToolCall.Status.SUCCEEDED and record.name in LINKS
        if has_link and (link := LINKS[record.name](record)) and link[1] not in reported:
            reported.add(link[1])
            yield Block(f"{own_id}-link", "link", {"label": link[0], "path": link[1]})
        if record.status == UNKNOWN:
            facts = {"record": record, "viewer": viewer}
            yield Block(f"{own_id}-outcome", "outcome", facts, timeline.status)
        if record.problem == ToolCall.Problem.CONNECTION and record.summary not in reported:
            reported.add(record.summary)
            can_pick = run.conversation_id and run.surface in CHAT_SURFACES
            context = {"record": record, "conversation": can_pick and run.conversation_id}
            yield Block(f"{own_id}-connection", "connection", context)


def _item_block(timeline: Timeline, viewer: Member, item: Item) -> Block:
    own_id, context = block_id(timeline, item), {"item": item}
    match item:
        case Message():
            return Block(own_id, "message", context)
        case Text():
            version = "open" if item is timeline.writing else str(len(item.text))
            return Block(own_id, "text", context, version)
        case Retry():
            return Block(own_id, "retry", context, str(item.count))
        case Call(record=record):
            inner = [_item_block(timeline, viewer, each) for each in item.items]
            facts = {
                "record": record,
                "duration": call_duration(record),
                "step": _step_name(timeline, record),
            }
            return Block(own_id, "call", facts, f"{record.status}-{record.connection_id}", inner)
        case Paused(pause=pause):
            return Block(own_id, "pause", {"pause": pause, "viewer": viewer}, pause.state)
        case Skipped():
            return _step_block(
                timeline, Step(item.number, item.at, item.step, "skipped", item.reason)
            )
        case Warned():
            return Block(own_id, "warning", context)
        case Error():
            return Block(own_id, "error", context, str(item.was_resumed))


def _step_block(timeline: Timeline, step: Step) -> Block:
    inner = [_step_block(timeline, each) for each in step.steps]
    return Block(block_id(timeline, step), "step", {"step": step}, step.status, inner)


def _step_name(timeline: Timeline, record: ToolCall) -> str:
    if timeline.run.program != "workflow" or record.parent_key:
        return ""
    step, numbers = step_of(record.key), ".".join(map(str, item_numbers(record.key)))
    return f"{step}, item {numbers}" if numbers else step
