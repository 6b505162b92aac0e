"""A test without side effects: it asks a person about each write, or runs on samples alone."""

import hashlib
import json
import re
from typing import Any

from django.db import transaction

from accounts.models import Member
from agents.editor.drafts import audit_editing
from agents.testing.samples import runs_for_real
from agents.versions import lock_draft
from approvals.models import Pause
from approvals.pauses import answer
from core.db.fields import storable
from core.errors import Refused
from core.json_values import as_text
from runs.keys import ITEM_MARK
from runs.models import Surface
from runs.supervisor import RunSupervisor
from tools.calls.arguments import shape_error
from tools.calls.context import CallContext
from tools.calls.gates import pauses_of, require_approved, wait_for_person
from tools.calls.results import Result
from tools.calls.summaries import result_value
from tools.catalog import Tool
from tools.models import ToolCall
from workflows.definition import parse_definition
from workflows.models import Workflow

MAX_SAMPLE_LENGTH = 100_000

RUN, SKIP, SAMPLE = "run", "skip", "sample"
SKIPPED = Result.of("This call was skipped, because the run is a test.")
# These write nothing but the run's own files.
HARMLESS_SERVICES = ("artifacts", "data-analysis")
_ITEM = re.compile(rf"{ITEM_MARK}\d+")


def stop_before_write(context: CallContext, tool: Tool, record: ToolCall) -> Result | None:
    """The result that stands in for the call, or None to make it. May raise `WaitingForPerson`."""
    if not tool.writes or (tool.server is None and tool.prefix in HARMLESS_SERVICES):
        return None
    # The same for each item of a loop.
    subject = hashlib.sha256(f"{_ITEM.sub('', record.key)} {tool.name}".encode()).hexdigest()
    earlier = Pause.objects.filter(job=record.job, subject=subject, status=Pause.Status.ANSWERED)
    asked = pauses_of(record, Pause.Kind.TEST).last() or earlier.last()
    if asked is None or (asked.key != record.key and not asked.answer["for_rest"]):
        details = {"tool": tool.name, "arguments": record.arguments}
        details |= {"sample": _saved_sample(context, tool), "repeats": ITEM_MARK in record.key}
        fields: dict[str, Any] = {"details": details, "subject": subject, "email_due_at": None}
        wait_for_person(context, record, Pause.Kind.TEST, record.title, **fields)
    require_approved(asked)
    if (choice := asked.answer["choice"]) == RUN:
        return None
    record.title = f"{record.title[:300]} ({'skipped' if choice == SKIP else 'sample'})"
    return SKIPPED if choice == SKIP else Result.of(asked.answer["sample"])


def answer_from_samples(
    samples: dict[str, Any], context: CallContext, tool: Tool, record: ToolCall
) -> Result | None:
    """For a test that asks nobody. A call without a sample is skipped, unless it stays inside."""
    if tool.name not in samples and runs_for_real(tool):
        return None
    result = Result.of(samples[tool.name]) if tool.name in samples else SKIPPED
    record.title = f"{record.title[:300]} ({'skipped' if result == SKIPPED else 'sample'})"
    return result


def was_skipped(record: ToolCall) -> bool:
    return record.started_at is None and record.wire_result == SKIPPED.wire


def _saved_sample(context: CallContext, tool: Tool) -> str:
    """As text: what the tool last gave in the member's own tests, or else the draft's sample."""
    own = ToolCall.objects.filter(
        member=context.member,
        surface=Surface.PREVIEW,
        name=tool.name,
        status=ToolCall.Status.SUCCEEDED,
    )
    latest = own.exclude(summary=SKIPPED.text).order_by("-created_at").first()
    workflow = Workflow.objects.get(pk=RunSupervisor.of(context).run.of_workflow.workflow_id)
    value = result_value(latest) if latest else workflow.parsed.samples.get(tool.name, "")
    text = as_text(value, indent=2)
    return text if len(text) <= MAX_SAMPLE_LENGTH else ""


@transaction.atomic
def decide_write(
    member: Member,
    pause: Pause,
    choice: str,
    typed: str = "",
    keep_in: Workflow | None = None,
    *,
    for_rest: bool = False,
) -> None:
    """Let the test go on. The draft of `keep_in`, which `member` manages, gets the sample."""
    if choice not in (RUN, SKIP, SAMPLE):
        raise Refused("Choose whether to run it, skip it or use a sample.")
    sample = _read_sample(typed) if choice == SAMPLE else None
    if keep_in and choice == SAMPLE:
        lock_draft(keep_in)
        samples = keep_in.parsed.samples | {pause.details["tool"]: sample}
        keep_in.content = parse_definition(keep_in.content | {"samples": samples}).to_json()
        keep_in.save(update_fields=["content"])
        audit_editing(member, keep_in, "samples")
    answer(member, pause, {"choice": choice, "sample": sample, "for_rest": for_rest})


def _read_sample(typed: str) -> Any:
    text = storable(typed).replace("\r\n", "\n").strip()
    if not text:
        raise Refused("Type what the tool would answer, as text or JSON.")
    if len(text) > MAX_SAMPLE_LENGTH:
        raise Refused(f"A sample may have at most {MAX_SAMPLE_LENGTH:,} characters.")
    try:
        sample = json.loads(text) if text[0] in "{[" else text
    except (ValueError, RecursionError) as error:
        raise Refused(f"The sample begins like JSON, but is not: {error}.") from None
    if fault := shape_error({"sample": sample}):
        raise Refused(fault.replace("The arguments", "The sample's values"))
    return sample
