"""Where each address in a conversation came from, read from its stored runs, turns and calls.

A ledger only spares reading the same rows again, and any process can build it anew.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, unquote_plus
from uuid import UUID

from django.db.models import Q, QuerySet

from approvals.models import Pause
from runs.destinations.peoples_text import (
    PAYLOADS,
    PeoplesText,
    forms_of,
    has_outside_input,
    strings_in,
    words_of,
)
from runs.models import Event, Run, Turn
from tools.artifacts import ID
from tools.calls.addresses import (
    KEY,
    LONGEST_ADDRESS,
    Destination,
    addresses_in,
    find_addresses,
    find_values,
    texts_in,
    values_in,
)
from tools.models import Artifact, ToolCall
from tools.skills.models import Skill, SkillVersion

Status = ToolCall.Status

DOWNLOAD = "artifacts_write_artifact_from_url"
ASK = "chat_ask"
# Embedded tools that give links as a server does, as they return nothing that a model can store.
LINK_SOURCES = ("web-search_search", "skills_load", "knowledge-base_search")
# As many as a model is shown.
EARLIER_RUNS = 200
# A shorter argument, such as a page number, is in many URLs by chance.
SHORTEST_ARGUMENT = 4
LONGEST_ID = 200
CALLS_READ_AT_ONCE = 100
NEVER = datetime.max.replace(tzinfo=UTC)

_ID_NAME = re.compile(r"(?:^|_)ids?$|I[dD]s?$")
_ORIGIN = re.compile(r"https?://[\w.:-]+(?=[/?#]|$)", re.IGNORECASE)
_LINK_WITHIN_SITE = re.compile(r"""(?:\]\(|href=["'])(/(?!/)[^\s"'<>()]*)[\s"')]""")


def runs_so_far(run: Run) -> list[Run]:
    """Oldest first, with the attempts that were replaced."""
    if run.conversation_id is None or run.position <= 1:
        return [run]
    earlier = Run.objects.filter(conversation=run.conversation_id, position__lt=run.position)
    latest = earlier.defer("output").order_by("-position")[:EARLIER_RUNS]
    return [*reversed(latest), run]


@dataclass(frozen=True)
class Sighting:
    time: datetime
    source: str  # such as "the result of Read mail"


class Ledger:
    """What came into a conversation, what models and scripts wrote, and what people allowed.

    `servers` are the slugs of the organization's servers, of which `trusted` are some. Without
    `with_values` it knows only of addresses. Hold `lock` while using it.
    """

    def __init__(
        self, servers: Collection[str], trusted: Collection[str], with_values: bool
    ) -> None:
        self.servers, self.trusted, self.with_values = servers, trusted, with_values
        self.lock = threading.Lock()
        self.has_outside_text = False
        self.first_seen: dict[str, Sighting] = {}
        # When each address first came from where no model can have put it earlier.
        self.links: dict[str, datetime] = {}
        # When each address or value first came from a trusted result, not as an echo.
        self.vouched: dict[str, datetime] = {}
        self.allowed: set[str] = set()  # approved on a card, or typed as an answer
        # When a model or script first wrote each address, in lower case; and those with a scheme.
        self._written: dict[str, datetime] = {}
        self._written_urls: dict[str, dict[str, datetime]] = defaultdict(dict)
        # When each address or value was first passed to a server, or to any ("") in a write.
        self._passed_to: dict[tuple[str, str], datetime] = {}
        # The words of servers' arguments, and by first word how many there are.
        self._arguments: dict[tuple[str, ...], dict[str, datetime]] = defaultdict(dict)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._returned: set[int] = set()  # hashes of a server's slug and a value that it gave
        # When each call began and ended, by its job and key.
        self._begun: dict[tuple[str, str], datetime] = {}
        self._ended: dict[tuple[str, str], datetime | None] = {}
        self._outside_jobs: set[str] = set()  # whose questions an outsider may answer
        self._runs: set[object] = set()
        self._last_event: dict[object, int] = {}
        self._turns_read: set[object] = set()
        self._calls_read: set[UUID] = set()

    # Questions

    def is_echo(self, link: Destination, people: PeoplesText) -> bool:
        """Whether a model wrote it, or a URL that a server extended into it, before it came."""
        came, folded = self.links.get(link.key, NEVER), _folded(link.key)
        if self._written.get(folded, NEVER) <= came:
            return True
        starts = [folded[: end.start()] for end in re.finditer(r"\b|$", folded)]
        return any(
            time <= came and not self._was_known(url, time, people)
            for start in starts
            for url, time in self._written_urls.get(start, {}).items()
        )

    def argument_within(self, link: Destination, came: datetime, people: PeoplesText) -> str:
        """A value in the URL that a model or script had passed to a server, or ""."""
        words = words_of(link.written)
        for start, first in enumerate(words):
            for length in self._lengths.get(first, ()):
                part = words[start : start + length]
                for value, time in self._arguments.get(part, {}).items():
                    is_known = people.words.issuperset(part) or self._was_known(value, time, people)
                    if time <= came and not is_known:
                        return value
        return ""

    def _was_known(self, text: str, time: datetime, people: PeoplesText) -> bool:
        keys = [each.key for each in addresses_in(text) if each.written in forms_of(text)]
        return any(key in people.addresses or self.links.get(key, NEVER) < time for key in keys)

    # Reading

    def read_runs(self, runs: Sequence[Run]) -> None:
        """Take in what has happened since the last time."""
        self.has_outside_text |= len(runs) > EARLIER_RUNS  # older ones are not looked at
        if unread := [run for run in runs[:-1] if run.pk not in self._runs]:
            self._read_inputs(unread)
            jobs = [run.job for run in unread]
            self._read(ToolCall.objects.filter(job__in=jobs), Pause.objects.filter(job__in=jobs))
            self._read_turns(unread, Turn.objects.filter(run__in=unread))
            self._runs.update(run.pk for run in unread)
        run = runs[-1]
        calls, pauses = run.calls(), run.pauses()
        turns = Turn.objects.filter(run=run.pk)
        events = Event.objects.filter(run=run.pk)
        if run.pk in self._last_event:
            # Events are numbered in the order of their commits, and their index spares a scan.
            new = events.filter(number__gt=self._last_event[run.pk])
            rows = list(new.values_list("number", "kind", "data"))
            last = rows[-1][0] if rows else self._last_event[run.pk]
            keys = sorted({data["key"] for _, _, data in rows if "key" in data})
            has_pauses = any(kind == Event.Kind.PAUSE for _, kind, _ in rows)
            for start in range(0, len(keys), CALLS_READ_AT_ONCE):
                some = keys[start : start + CALLS_READ_AT_ONCE]
                asked = pauses.filter(key__in=some) if has_pauses else pauses.none()
                self._read(calls.filter(key__in=some), asked)
            threads = {key.rpartition("/")[0] for key in keys} | set(keys) | {""}
            turns = turns.filter(thread__in=threads) if len(keys) < CALLS_READ_AT_ONCE else turns
        else:
            last = events.values_list("number", flat=True).last() or 0
            self._read_inputs([run])
            self._read(calls, pauses)
        self._read_turns([run], turns)
        self._last_event[run.pk] = last

    def read_job(self, job: str) -> None:
        """The same for a script outside a run."""
        calls = ToolCall.objects.filter(job=job).exclude(pk__in=self._calls_read)
        self._read(calls.filter(key__contains="/"), Pause.objects.filter(job=job))

    def _read_inputs(self, runs: Sequence[Run]) -> None:
        for run in runs:
            has_files = any(name == "mediaType" for name, _ in values_in(run.input))
            if has_files or run.input.get("attachments"):
                self.has_outside_text = True
            if has_outside_input(run):
                self.has_outside_text = True
                self._outside_jobs.add(run.job)
                source = PAYLOADS.get(run.surface, "someone else’s message")
                self._note_sightings(run.input, Sighting(run.created_at, source), are_links=True)

    def _read(self, calls: QuerySet[ToolCall], pauses: QuerySet[Pause]) -> None:
        for call in calls.defer("checkpoint", "summary").order_by("created_at").iterator(20):
            if call.pk not in self._calls_read:
                self._begun[call.job, call.key] = call.created_at
                self._ended[call.job, call.key] = call.finished_at
                self._read_arguments(call)
                if call.status in (Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN):
                    self._read_result(call)
                # One that failed may be tried again under its key.
                if call.status == Status.SUCCEEDED:
                    self._calls_read.add(call.pk)
        for pause in pauses.filter(status__in=(Pause.Status.APPROVED, Pause.Status.ANSWERED)):
            self._read_decision(pause)

    def _read_arguments(self, call: ToolCall) -> None:
        time, slug = call.created_at, call.name.partition("_")[0]
        self._note_written(call.arguments, time)
        if slug not in self.servers or not call.started_at:
            return
        for key in self._keys_in(call.arguments):
            for receiver in (slug, "") if call.writes else (slug,):
                _keep_earliest(self._passed_to, (receiver, key), time)
        for name, value in values_in(call.arguments):
            words = words_of(value) if name != KEY and len(value) <= LONGEST_ADDRESS else ()
            # An id that the same server had returned is the server's own.
            is_own_id = _ID_NAME.search(name) and hash((slug, value)) in self._returned
            if len(" ".join(words)) >= SHORTEST_ARGUMENT and not is_own_id:
                _keep_earliest(self._arguments[words], value, time)
                self._lengths[words[0]].add(len(words))

    def _read_result(self, call: ToolCall) -> None:
        if call.name == ASK:
            return
        self.has_outside_text = True
        slug, result = call.name.partition("_")[0], call.wire_result
        is_server, time = slug in self.servers, call.finished_at or call.created_at
        title = call.title.partition(": ")[2] if is_server else call.title
        sighting = Sighting(time, f"the result of {title or call.title}")
        are_links = is_server or call.name in LINK_SOURCES or _reads_outside_file(call)
        keys = self._note_sightings(result, sighting, are_links)
        if is_server:
            self._note_sightings(_links_within_site(call.arguments, result), sighting, True)
            short = (each for each in texts_in(result) if len(each) <= LONGEST_ID)
            self._returned.update(hash((slug, each)) for each in short)
        if call.status == Status.SUCCEEDED and (slug in self.trusted or _loads_own_skill(call)):
            for key in _without_echoes(keys, call.arguments):
                if all(self._passed_to.get((each, key), NEVER) > time for each in (slug, "")):
                    _keep_earliest(self.vouched, key, time)

    def _read_decision(self, pause: Pause) -> None:
        if pause.kind == Pause.Kind.APPROVAL:
            self.allowed.update(pause.details.get("destinations", ()))
        elif pause.kind == Pause.Kind.QUESTION and pause.job not in self._outside_jobs:
            # What the question offered is the model's or the server's own.
            self.allowed.update(_without_echoes(self._keys_in(pause.answer), pause.details))

    def _read_turns(self, runs: Sequence[Run], turns: QuerySet[Turn]) -> None:
        """A turn has no time. It came just before its first call, or else ended its thread."""
        by_id = {run.pk: run for run in runs}
        unread = [pk for pk in turns.values_list("pk", flat=True) if pk not in self._turns_read]
        for start in range(0, len(unread), CALLS_READ_AT_ONCE):
            for turn in Turn.objects.filter(pk__in=unread[start : start + CALLS_READ_AT_ONCE]):
                job = by_id[turn.run_id].job
                time = self._begun.get((job, f"{turn.key}.0")) or (
                    self._ended.get((job, turn.thread))
                    if turn.thread
                    else by_id[turn.run_id].finished_at
                )
                if time:
                    self._note_written(turn.reply, time)
                    self._turns_read.add(turn.pk)

    def _keys_in(self, value: Any) -> set[str]:
        return find_addresses(value) | (find_values(value) if self.with_values else set())

    def _note_sightings(self, value: Any, sighting: Sighting, are_links: bool) -> set[str]:
        addresses = find_addresses(value)
        for key in addresses if are_links else ():
            _keep_earliest(self.links, key, sighting.time)
        keys = addresses | find_values(value) if self.with_values else addresses
        for key in keys:
            if key not in self.first_seen or sighting.time < self.first_seen[key].time:
                self.first_seen[key] = sighting
        return keys

    def _note_written(self, value: Any, time: datetime) -> None:
        for text in texts_in(value):
            for each in (e for form in {text, unquote(text)} for e in addresses_in(form)):
                _keep_earliest(self._written, _folded(each.key), time)
                if "://" in each.written:
                    _keep_earliest(self._written_urls[_folded(each.key)], each.written, time)


def _keep_earliest(times: dict[Any, datetime], key: Any, time: datetime) -> None:
    times[key] = min(time, times.get(key, NEVER))


def _folded(key: str) -> str:
    """Without what a server may change when it echoes an address."""
    return unquote_plus(key).casefold().rstrip("/")


def _without_echoes(keys: Iterable[str], given: Any) -> Iterator[str]:
    """Those that are not made of `given`, whatever its case, encoding, order and punctuation."""
    pieces = {"".join(words_of(text)) for text in strings_in(given)} - {""}
    whole, words = " ".join(pieces), {e for text in strings_in(given) for e in words_of(text)}
    for key in keys:
        own = words_of(key)
        if "".join(own) not in whole and not words.issuperset(own):
            yield key


def _links_within_site(arguments: dict[str, Any], page: Any) -> list[str]:
    """Those such as "/pricing" on the page at a call's `url`, in full."""
    if not (origin := _ORIGIN.match(str(arguments.get("url")))):
        return []
    return [origin[0] + path for text in texts_in(page) for path in _LINK_WITHIN_SITE.findall(text)]


def _reads_outside_file(call: ToolCall) -> bool:
    """Whether it read an attachment or a download, and not what a model or a script made."""
    if call.name != "artifacts_read_artifact" or call.status != Status.SUCCEEDED:
        return False
    read = (call.wire_result or {}).get("structuredContent", {}).get("id")
    outside = Artifact.objects.filter(Q(call=None) | Q(call__name=DOWNLOAD))
    return bool(re.fullmatch(ID, str(read))) and outside.filter(pk=read).exists()


def _loads_own_skill(call: ToolCall) -> bool:
    """Whether it loaded a skill that nobody but the run-as member has written."""
    if call.name != "skills_load":
        return False
    by_others = SkillVersion.objects.exclude(author=None).exclude(author=call.member_id)
    own = Skill.objects.filter(owner=call.member_id).exclude(versions__in=by_others)
    return own.filter(slug=str(call.arguments.get("name")).strip().lower()).exists()
