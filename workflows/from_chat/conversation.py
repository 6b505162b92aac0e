"""Reading a conversation as what its person said and the calls that were made for them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

from approvals.models import Pause
from core.errors import Refused
from core.json_values import as_text
from runs.models import Conversation, Run
from runs.replaced import changes_made
from tools.artifacts import describe_artifact
from tools.calls.destinations import find_destinations
from tools.calls.summaries import result_value
from tools.catalog import Tool, find_usable_tool
from tools.embedded.services.chat import ASK
from tools.models import Artifact, ToolCall
from tools.resources.models import Resource
from workflows.definition import RESOURCE, RUN_CODE, resource_kind
from workflows.from_chat.derive import MadeCall
from workflows.from_chat.inputs import SECRET
from workflows.from_chat.sources import Said, parse_json, scalars_of

MAX_CALLS = 500

# The obstacle of a call that only helped the model, and that no person would look for.
HELPER = "It only helped the model on its way."
_HELPING_SERVICES = ("chat", "skills", "capabilities", "capability")
_READ = "artifacts_read_artifact"
_STATUS_OBSTACLES: dict[str, str] = {
    ToolCall.Status.WAITING: "It has not run yet.",
    ToolCall.Status.STARTED: "It has not finished yet.",
    ToolCall.Status.FAILED: "It failed.",
    ToolCall.Status.REFUSED: "It was refused.",
    ToolCall.Status.REJECTED: "It was not approved.",
    ToolCall.Status.UNKNOWN: "Its outcome is unknown.",
    ToolCall.Status.CANCELLED: "It was cancelled.",
}


@dataclass(frozen=True)
class Transcript:
    said: list[Said]
    calls: list[MadeCall]
    files: dict[str, dict[str, Any]]  # by id
    records: dict[str, ToolCall]  # by id
    tools: dict[str, Tool]  # by name, as the member finds them now


def read_conversation(conversation: Conversation) -> Transcript:
    """All but the attempts that were replaced. Raises `Refused` if it has too many calls."""
    member = conversation.member
    runs = list(conversation.runs.current().select_related("version").order_by("position"))
    rows = ToolCall.objects.filter(job__in=[run.job for run in runs])
    records = list(rows.exclude(key__contains="/")[: MAX_CALLS + 1])
    if len(records) > MAX_CALLS:
        raise Refused(f"Only a conversation of up to {MAX_CALLS} calls can be saved as a workflow.")
    inner = defaultdict(list)
    for job, key, name in rows.filter(key__contains="/").values_list("job", "key", "name"):
        inner[job, key.partition("/")[0]].append((key, name))
    approvals = Pause.objects.filter(job__in=[run.job for run in runs], kind=Pause.Kind.APPROVAL)
    asked = {(job, key): why for job, key, why in approvals.values_list("job", "key", "details")}
    artifacts = list(Artifact.objects.filter(member=member, scope=conversation.scope))
    files = {str(each.pk): describe_artifact(each) for each in artifacts}
    long_results = _long_results(records, artifacts)
    find = cache(lambda name: find_usable_tool(member, name))

    said, calls, turns = [], list(_replaced_changes(conversation)), count()
    for run in runs:
        attached = [files[each["id"]] for each in run.input["attachments"] if each["id"] in files]
        said.append(Said(next(turns), run.input["message"], files=attached))
        for records_of_turn in _by_turn([each for each in records if each.job == run.job]):
            turn = next(turns)
            for record in records_of_turn:
                if record.name == ASK:
                    said += _answers(record, turn)
                    continue
                tool, within = find(record.name), inner[record.job, record.key]
                call = _made_call(record, tool, turn)
                direct = sorted({name for key, name in within if key.count("/") == 1})
                was_approved = any(
                    _would_not_ask_again(asked.get((record.job, key)), find(name))
                    for key, name in [(record.key, record.name), *within]
                )
                call = replace(
                    call, inner_tools=list(filter(find, direct)), was_approved=was_approved
                )
                calls.append(_with_resource(_with_long_results(call, long_results), run))
    tools = {each.name: tool for each in calls if (tool := find(each.name))}
    return Transcript(said, calls, files, {str(each.pk): each for each in records}, tools)


def _would_not_ask_again(approval: Mapping[str, Any] | None, tool: Tool | None) -> bool:
    """Only the tool's own setting is sure to ask in a workflow too."""
    # Leave to use a colleague's server was not for this call, and the member can take it back.
    if approval is None or approval.get("consent", {}).get("is_only_reason"):
        return False
    return "destinations" in approval or not (tool and tool.needs_approval)


def _replaced_changes(conversation: Conversation) -> Iterator[MadeCall]:
    """A later attempt may have relied on them, so the person is told that they are missing."""
    jobs = [run.job for run in conversation.runs.exclude(replaced_at=None).only("pk")]
    for record in changes_made(jobs).order_by("created_at")[:MAX_CALLS]:
        yield replace(
            _made_call(record, None, 0), obstacle="Its message was edited or tried again."
        )


def _by_turn(records: Sequence[ToolCall]) -> list[list[ToolCall]]:
    turns = defaultdict(list)
    for record in sorted(records, key=lambda each: [n.zfill(9) for n in each.key.split(".")]):
        turns[record.key.partition(".")[0]].append(record)
    return list(turns.values())


def _answers(record: ToolCall, turn: int) -> Iterator[Said]:
    if record.status == ToolCall.Status.SUCCEEDED:
        form = parse_json(record.result.text) if record.arguments.get("form") else None
        if isinstance(form, dict):
            yield Said(turn, "\n".join(as_text(each) for _, each in scalars_of(form)), form)
        else:
            yield Said(turn, record.result.text)


def _made_call(record: ToolCall, tool: Tool | None, turn: int) -> MadeCall:
    service = record.name.partition("_")[0]
    value, obstacle = record.summary, _STATUS_OBSTACLES.get(record.status, "")
    if not obstacle and not record.result.is_lost:
        if record.name == RUN_CODE:
            value = record.result.value["result"]
        elif service == "agent":
            value = record.result.wire.get("structuredContent", record.result.text)
        else:
            value = result_value(record)
    if service in _HELPING_SERVICES:
        obstacle = HELPER
    elif service == "agent-memory":
        obstacle = obstacle or "That memory is the agent’s own."
    elif service == "builder":
        obstacle = obstacle or "A workflow does not build others."
    elif tool is None:
        obstacle = obstacle or "Its tool is not available to you."
    elif record.name == RUN_CODE and SECRET.search(record.arguments.get("code", "")):
        obstacle = obstacle or "Its script holds what looks like a secret."
    return MadeCall(
        id=str(record.pk),
        turn=turn,
        day=record.created_at.date(),
        name=record.name,
        title=record.title,
        arguments=record.arguments,
        value=value,
        schema=tool.input_schema if tool else {},
        destinations=_destinations_of(record, tool),
        obstacle=obstacle,
    )


def _destinations_of(record: ToolCall, tool: Tool | None) -> list[str]:
    if tool is None or tool.server is None:
        return []
    marked = tool.setting.destinations if tool.setting else []
    return [each.written for each in find_destinations(record.arguments, tool.input_schema, marked)]


def _long_results(records: Sequence[ToolCall], artifacts: Sequence[Artifact]) -> dict[str, str]:
    """The tool of each result that was too long for a model, by its artifact's id and name."""
    tools = {each.pk: each.name for each in records}
    return {
        key: tools[each.call_id]
        for each in artifacts
        if each.call_id in tools and each.name == f"{tools[each.call_id]}.txt"
        for key in (str(each.pk), each.name)
    }


def _with_long_results(call: MadeCall, tools: Mapping[str, str]) -> MadeCall:
    """A step gets a result whole, and a table names it by its tool, whatever its length."""
    if call.name == _READ and call.arguments.get("artifact") in tools:
        return replace(call, obstacle=HELPER)
    if not call.name.startswith(("data-analysis_", "artifacts_")):
        return call
    written = json.dumps(call.arguments)
    for key, tool in tools.items():
        written = written.replace(f'"{key}"', f'"{tool}"').replace(f'"{key}#', f'"{tool}#')
    return replace(call, arguments=json.loads(written))


def _with_resource(call: MadeCall, run: Run) -> MadeCall:
    """An agent with one resource may leave it unnamed, and a step may not."""
    if not (kind := resource_kind(call.name)) or call.arguments.get(RESOURCE):
        return call
    usable = Resource.objects.restrict(run.run_as).filter(kind=kind)
    if attached := run.version and run.version.selection.ids("resource"):
        usable = usable.filter(pk__in=attached)
    slugs = list(usable.values_list("slug", flat=True)[:2])
    named = {RESOURCE: slugs[0]} if len(slugs) == 1 else {}
    return replace(call, arguments=call.arguments | named)
