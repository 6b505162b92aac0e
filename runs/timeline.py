"""What happened in a run, folded from its events. Every surface renders these items."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Q, QuerySet

from approvals.models import Pause
from core.db.prepared import prepared
from runs.models import Event, Run
from runs.replaced import Attempt, attempts_replaced_by
from tools.models import Artifact, ToolCall


@dataclass(eq=False)
class BaseItem:
    number: int  # of the event that began it, so it never changes
    at: datetime


@dataclass(eq=False)
class Message(BaseItem):
    text: str
    attachments: list[dict[str, str]]  # each has an artifact's id and name


@dataclass(eq=False)
class Text(BaseItem):
    text: str = ""
    stored: int = 0  # how much of it came from events. The rest came live.

    def extend(self, offset: int, text: str) -> None:
        self.text += text[len(self.text) - offset :]

    def extend_stored(self, text: str) -> None:
        self.extend(self.stored, text)
        self.stored += len(text)


class LiveText(NamedTuple):
    """The end of a text that is streaming, which no event holds yet."""

    run: str
    number: int  # of the event that began the text
    offset: int
    text: str


@dataclass(eq=False)
class Retry(BaseItem):
    reason: str = ""
    count: int = 0


@dataclass(eq=False)
class Call(BaseItem):
    record: ToolCall
    artifacts: list[Artifact] = field(default_factory=list)
    # What a delegated agent, a script or a workflow did within this call.
    items: list["Item"] = field(default_factory=list)


@dataclass(eq=False)
class Paused(BaseItem):
    """Always at the top level, however deep the call that waits."""

    pause: Pause


@dataclass(eq=False)
class Skipped(BaseItem):
    step: str
    reason: str


@dataclass(eq=False)
class Error(BaseItem):
    text: str
    stopped: bool
    cause: str = ""  # of a failure, without content
    was_resumed: bool = False


@dataclass(eq=False)
class Warned(BaseItem):
    text: str


Item = Message | Text | Retry | Call | Paused | Skipped | Error | Warned


class Timeline:
    """A run's items, as of its event number `seen`. `update_timelines` carries it forward."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.items: list[Item] = []
        self.status: str = Run.Status.QUEUED
        self.waits_until: datetime | None = None
        self.seen = 0
        # The text that is streaming now.
        self.writing: Text | None = None
        # Counts every change but the growth of `writing`.
        self.revision = 0
        self._texts: dict[str, Text] = {}
        self._retries: dict[str, Retry] = {}
        self._calls: dict[str, Call] = {}
        self._pauses: dict[str, Paused] = {}
        if run.program == "agent" and run.input:
            said = run.input
            self.items.append(Message(0, run.created_at, said["message"], said["attachments"]))

    @property
    def is_finished(self) -> bool:
        return self.status not in Run.UNFINISHED

    @cached_property
    def replaced(self) -> list[Attempt]:
        return attempts_replaced_by(self.run)

    def add_live(self, pieces: Iterable[LiveText]) -> bool:
        """Add those that are this run's. False if one follows events that have not been read."""
        is_whole = True
        for piece in pieces:
            if piece.run != str(self.run.pk) or self.is_finished:
                continue
            text = next(
                (each for each in self._texts.values() if each.number == piece.number), None
            )
            if piece.number > self.seen or (text and piece.offset > len(text.text)):
                is_whole = False
            elif text and piece.offset + len(piece.text) > len(text.text):
                text.extend(piece.offset, piece.text)
                self.revision += self.writing is not text
                self.writing = text
        return is_whole

    def _apply(self, event: Event, rows: "_ReferencedRows") -> None:
        self.seen = event.number
        data = event.data
        if event.kind == Event.Kind.TEXT and self.writing is self._texts.get(data["turn"], False):
            self._texts[data["turn"]].extend_stored(data["text"])
            return
        self.revision += 1
        self.writing = None
        match event.kind:
            case Event.Kind.TEXT:
                self._add_text(event)
            case Event.Kind.RESTART:
                self._discard_text(event)
            case Event.Kind.CALL if record := rows.calls.get((self.run.job, data["key"])):
                self._add_call(event, record)
            case Event.Kind.SKIP:
                step = data["key"].rpartition("/")[2]
                skipped = Skipped(event.number, event.created_at, step, data["reason"])
                self._parent_items(data["key"]).append(skipped)
            case Event.Kind.PAUSE if pause := rows.pauses.get(data["id"]):
                if data["id"] not in self._pauses:
                    self._pauses[data["id"]] = Paused(event.number, event.created_at, pause)
                    self.items.append(self._pauses[data["id"]])
                self._pauses[data["id"]].pause = pause
            case Event.Kind.WARNING:
                self.items.append(Warned(event.number, event.created_at, data["text"]))
            case Event.Kind.STATUS:
                self._change_status(event)

    def _add_call(self, event: Event, record: ToolCall) -> None:
        if record.key not in self._calls:
            self._calls[record.key] = Call(event.number, event.created_at, record)
            self._parent_items(record.key).append(self._calls[record.key])

    def _add_text(self, event: Event) -> None:
        turn = event.data["turn"]
        if turn not in self._texts:
            self._texts[turn] = Text(event.number, event.created_at)
            items = self._parent_items(turn)
            # The last words of a run that was stopped are stored after the stop.
            items.insert(
                len(items) - (bool(items) and isinstance(items[-1], Error)), self._texts[turn]
            )
        self.writing = self._texts[turn]
        self.writing.extend_stored(event.data["text"])
        if self.is_finished:
            self.writing = None

    def _discard_text(self, event: Event) -> None:
        turn = event.data["turn"]
        if void := self._texts.pop(turn, None):
            self._parent_items(turn).remove(void)
        if event.data["reason"]:
            if turn not in self._retries:
                self._retries[turn] = Retry(event.number, event.created_at)
                self._parent_items(turn).append(self._retries[turn])
            self._retries[turn].reason = event.data["reason"]
            self._retries[turn].count += 1

    def _change_status(self, event: Event) -> None:
        if self.status == Run.Status.FAILED:
            next(
                each for each in reversed(self.items) if isinstance(each, Error)
            ).was_resumed = True
        self.status, until = event.data["status"], event.data.get("until")
        self.waits_until = datetime.fromisoformat(until) if until else None
        if self.status in (Run.Status.FAILED, Run.Status.CANCELLED):
            stopped = self.status == Run.Status.CANCELLED
            told = event.data["error"], stopped, event.data.get("cause", "")
            self.items.append(Error(event.number, event.created_at, *told))

    def _parent_items(self, key: str) -> list[Item]:
        """The items of the nearest call that this turn or call is inside."""
        while key := key.rpartition("/")[0]:
            if key in self._calls:
                return self._calls[key].items
        return self.items

    def _stale_calls(self, events: list[Event]) -> set[str]:
        keys = {event.data["key"] for event in events if event.kind == Event.Kind.CALL}
        # A call that ends closes those within it, and they get no events of their own.
        return keys and keys | {
            key for key, call in self._calls.items() if "/" in key and not call.record.is_finished
        }

    def _refresh_records(self, keys: set[str], rows: "_ReferencedRows") -> None:
        for key in keys & self._calls.keys():
            if record := rows.calls.get((self.run.job, key)):
                self._calls[key].record = record
                self._calls[key].artifacts = list(record.artifacts.all())


_CALLS = ToolCall.objects.defer("wire_result", "checkpoint").prefetch_related("artifacts")


class _ReferencedRows:
    def __init__(self, keys: dict[Timeline, set[str]], pause_ids: set[str]) -> None:
        wanted = [Q(job=each.run.job, key__in=keys[each]) for each in keys if keys[each]]
        found = _CALLS.filter(reduce(or_, wanted)) if wanted else ()
        self.calls = {(record.job, record.key): record for record in found}
        pauses = Pause.objects.with_people().filter(pk__in=pause_ids) if pause_ids else ()
        self.pauses = {str(pause.pk): pause for pause in pauses}


def update_timelines(timelines: Collection[Timeline]) -> None:
    """Add their new events: in one query if those are just text, else in a fixed few."""
    if not timelines:
        return
    by_run = {timeline.run.pk: timeline for timeline in timelines}
    new_events: dict[Timeline, list[Event]] = {}
    pause_ids = set()
    for event in _new_events(timelines):
        new_events.setdefault(by_run[event.run_id], []).append(event)
        if event.kind == Event.Kind.PAUSE:
            pause_ids.add(event.data["id"])
    stale = {timeline: timeline._stale_calls(events) for timeline, events in new_events.items()}
    rows = _ReferencedRows(stale, pause_ids)
    for timeline, events in new_events.items():
        for event in events:
            timeline._apply(event, rows)
        timeline._refresh_records(stale[timeline], rows)


def _new_events(timelines: Collection[Timeline]) -> Iterable[Event]:
    if len(timelines) == 1:  # as whenever text streams
        [only] = timelines
        return _events_after(only.run, only.seen)
    unseen = (Q(run=each.run.pk, number__gt=each.seen) for each in timelines)
    return Event.objects.filter(reduce(or_, unseen))


@prepared
def _events_after(run: Run, number: int) -> QuerySet[Event]:
    return Event.objects.filter(run=run.pk, number__gt=number)


def load_timelines(runs: Iterable[Run]) -> list[Timeline]:
    timelines = [Timeline(run) for run in runs]
    update_timelines(timelines)
    return timelines


def walk_calls(items: Iterable[Item]) -> Iterator[Call]:
    """Each call, followed by those within it."""
    for item in items:
        if isinstance(item, Call):
            yield item
            yield from walk_calls(item.items)
