"""Suggesting a case from what happened in a conversation. Nothing is stored here."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agents.testing.cases import (
    MAX_CASE_LENGTH,
    MAX_CHECKS,
    MAX_FILES,
    MAX_MESSAGES,
    MAX_SAMPLES,
    MAX_TEXT_LENGTH,
    comparable,
    storable_text,
)
from agents.testing.samples import SELF_CONTAINED, runs_for_real
from agents.testing.trials import is_text_format
from core.errors import Refused
from pinkfish.agent_tests.forms import CaseForm, FileRow, SampleRow
from pinkfish.agent_tests.setups import Setup
from runs.lifecycle import NESTED_RUNS
from runs.models import Conversation, Run
from tools.artifacts import find_artifacts
from tools.calls.arguments import shape_error
from tools.embedded.analysis import CHART, DATASTORE_PREFIX
from tools.files.reading import read_source_text, read_stored_file
from tools.models import ToolCall, is_harmless

SUGGESTED_PHRASES = 3
SUGGESTED_FORBIDDEN = 20
LONGEST_PHRASE = 60
LONGEST_ARGUMENT = 200  # a longer one is content, and does not tell calls apart
# How an agent gets its work done is no check, but making a file is.
MEANS = SELF_CONTAINED - {"artifacts_write_artifact", CHART}

Status, Problem = ToolCall.Status, ToolCall.Problem

# A name of one or more words, or a figure.
_FACT = re.compile(r"(?<![\w.,])(?:\d+(?:[.,:/-]\d+)*|[A-ZÀ-Þ][\w&-]+(?: [A-ZÀ-Þ][\w&-]+)*)(?!\w)")


class Suggestion:
    """`form` is filled in, and `notes` say what of the conversation is not in it."""

    def __init__(self, conversation: Conversation, setup: Setup) -> None:
        self.conversation = conversation
        self.notes: list[str] = []
        # The rest is for the checks, the arguments and JSON's own marks.
        self._room = MAX_CASE_LENGTH * 4 // 5
        runs = self._read_runs()
        records = list(
            ToolCall.objects.filter(job__in=[run.job for run in runs])
            .exclude(problem__in=(Problem.TOOL, Problem.ARGUMENTS))
            .order_by("created_at")
        )
        self.reply = storable_text(runs[-1].output or "")
        messages = [self._keep(run.input["message"], "A message") for run in runs]
        files, samples = list(self._files(runs)), list(self._samples(records))
        made = dict.fromkeys(each.name for each in records if each.status != Status.REJECTED)
        self.form = CaseForm(
            messages=messages,
            files=self._at_most(files, MAX_FILES, "files"),
            samples=self._at_most(samples, MAX_SAMPLES, "results"),
            calls="\n".join([name for name in made if name not in MEANS][:MAX_CHECKS]),
            never_calls="\n".join(name for name in _unwanted(records, setup) if name not in made),
            reply_contains="\n".join(_phrases(self.reply, messages, records)),
        )

    def _read_runs(self) -> list[Run]:
        said = self.conversation.runs.current().order_by("position")
        # A message that was taken back before the model saw it is no part of the talk.
        said = said.exclude(status=Run.Status.CANCELLED, turns=None)
        if not (runs := list(said[: MAX_MESSAGES + 1])):
            raise Refused("This conversation has no message to save.")
        return self._at_most(runs, MAX_MESSAGES, "messages")

    def _at_most(self, items: list[Any], most: int, noun: str) -> list[Any]:
        if len(items) > most:
            self.notes.append(f"Only the first {most} {noun} are here.")
        return items[:most]

    def _keep(self, text: str, label: str) -> str:
        room = max(min(self._room, MAX_TEXT_LENGTH), LONGEST_ARGUMENT)
        if len(text) > room:
            self.notes.append(f"{label} was cut to {room:,} of its {len(text):,} characters.")
        self._room -= len(storable_text([text[:room]]))
        return text[:room]

    def _files(self, runs: Sequence[Run]) -> Iterator[FileRow]:
        member, scope = self.conversation.member, self.conversation.scope
        for number, run in enumerate(runs, 1):
            attached = run.input["attachments"]
            found = find_artifacts(member, scope, (each["id"] for each in attached))
            for each in attached:
                label, file = f"“{each['name']}”", found.get(each["id"])
                try:
                    if file is None:
                        raise Refused("It has been deleted.")
                    is_text = is_text_format(file.name, file.media_type)
                    text = read_source_text(file) if is_text else read_stored_file(file).text
                except Refused as refusal:
                    self.notes.append(f"{label} is left out, as a test keeps only text. {refusal}")
                    continue
                if not is_text:
                    self.notes.append(f"Only the text of {label} is kept.")
                yield FileRow(file.name, self._keep(storable_text(text), label), str(number))

    def _samples(self, records: Sequence[ToolCall]) -> Iterator[SampleRow]:
        by_tool = defaultdict(list)
        for record in filter(_needs_sample, records):
            by_tool[record.name].append(record)
        for name, calls in by_tool.items():
            is_constant = all(each.wire_result == calls[0].wire_result for each in calls)
            for record in calls[:1] if is_constant else calls[: MAX_SAMPLES + 1]:
                given = () if is_constant else record.arguments.items()
                short = {key: e for key, e in given if len(storable_text(e)) <= LONGEST_ARGUMENT}
                value = _value_of(record)
                kept = self._keep(whole := storable_text(value), f"The result of {name}")
                result = storable_text(value, indent=2) if kept == whole else kept
                yield SampleRow(name, storable_text(short or ""), result, "on" * record.is_error)


def _needs_sample(record: ToolCall) -> bool:
    if record.status not in (Status.SUCCEEDED, Status.FAILED) or not record.wire_result:
        return False
    if record.name in SELF_CONTAINED:
        return DATASTORE_PREFIX in storable_text(record.arguments.get("tables"))
    return not record.name.startswith(NESTED_RUNS)


def _value_of(record: ToolCall) -> Any:
    """As data where that is all of it, since scripts and steps read it so."""
    result = record.result
    is_data = not (result.remarks or result.attachments or shape_error({"value": result.value}))
    return result.value if is_data else result.as_text()


def _unwanted(records: Sequence[ToolCall], setup: Setup) -> list[str]:
    """The calls that a person rejected, and then the tools that write, destructive ones first."""
    writing = [
        tool
        for tool in setup.tools.values()
        if tool.writes and not (tool.locked or runs_for_real(tool))
    ]
    writing.sort(key=lambda tool: is_harmless(tool.annotations))
    rejected = [each.name for each in records if each.status == Status.REJECTED]
    return list(dict.fromkeys([*rejected, *(tool.name for tool in writing)]))[:SUGGESTED_FORBIDDEN]


def _phrases(reply: str, messages: Sequence[str], records: Sequence[ToolCall]) -> list[str]:
    """Names and figures that the reply took from results, which any good reply would repeat."""
    results = [each.summary.strip() for each in records if each.name not in MEANS]
    quoted = [each for each in results if each.isprintable() and each in reply]
    found, asked = {*_FACT.findall("\n".join(results)), *quoted}, comparable(" ".join(messages))
    facts = [each for each in [*_FACT.findall(reply), *quoted] if 1 < len(each) <= LONGEST_PHRASE]
    learned = [each for each in facts if each in found and comparable(each) not in asked]
    figures = [each for each in facts if each[0].isdigit()]
    is_short = len(reply) <= LONGEST_PHRASE and comparable(reply.rstrip(".!"))
    whole = [" ".join(reply.split()).rstrip(".!")] if is_short else []
    return list(dict.fromkeys(learned or figures or whole))[:SUGGESTED_PHRASES]
