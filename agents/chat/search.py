"""Searching a member's own chats.

The words are compared here and not in SQL: SQLite folds the case of ASCII alone, and messages are
stored as JSON. So one request reads a bounded amount, newest first, and says where to go on.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from accounts.models import Member
from core.db.fields import storable
from core.db.paging import PAGE_SIZE, cursor_after, newest_first
from runs.models import Conversation, Run, Surface, Turn

MAX_SEARCH_LENGTH = 200
MAX_SEARCHED_MESSAGES = 2000
MAX_SEARCHED_CHARACTERS = 10_000_000
RUNS_READ_AT_ONCE = 100

_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Excerpt:
    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Hit:
    conversation: Conversation
    run: Run
    excerpt: Excerpt | None  # None if the words are all in the title


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    older: str  # the cursor from which to search on, if messages are left


def search_chats(member: Member, query: str, cursor: str = "") -> Found:
    """Each conversation's latest exchange that, with the title, holds every word of `query`."""
    words = set(_fold(query).split())
    own = Run.objects.current().filter(
        conversation__member=member, conversation__surface=Surface.CHAT
    )
    ids = list(newest_first(own, cursor).values_list("pk", flat=True)[: MAX_SEARCHED_MESSAGES + 1])
    hits: dict[Conversation, Hit] = {}
    characters = 0
    for count, (run, texts) in enumerate(_read_exchanges(ids[:MAX_SEARCHED_MESSAGES]), 1):
        conversation = run.conversation
        characters += sum(map(len, texts))
        if conversation and conversation not in hits:
            folded = _fold("\n".join([conversation.title, *texts]))
            if all(word in folded for word in words):
                hits[conversation] = Hit(conversation, run, _excerpt(texts, words))
        is_full = len(hits) == PAGE_SIZE or characters > MAX_SEARCHED_CHARACTERS
        if (is_full or count == MAX_SEARCHED_MESSAGES) and count < len(ids):
            return Found(list(hits.values()), cursor_after(run))
    return Found(list(hits.values()), "")


def _read_exchanges(ids: Sequence[UUID]) -> Iterator[tuple[Run, list[str]]]:
    """Each run, newest first, with its message, the names of its files and its replies."""
    for start in range(0, len(ids), RUNS_READ_AT_ONCE):
        batch = ids[start : start + RUNS_READ_AT_ONCE]
        replies = defaultdict(list)
        turns = Turn.objects.filter(run__in=batch, thread="")
        for run_id, reply in turns.values_list("run", "reply"):
            replies[run_id].append(reply["text"])
        runs = Run.objects.filter(pk__in=batch).select_related("conversation")
        read = runs.only("input", "position", "created_at", "conversation__title")
        for run in newest_first(read, ""):
            files = [each["name"] for each in run.input.get("attachments", ())]
            yield run, [run.input.get("message", ""), *files, *replies[run.pk]]


def _fold(text: str) -> str:
    """Without letter case and accents."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return plain.casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")


def _excerpt(texts: Sequence[str], words: set[str]) -> Excerpt | None:
    text = storable(" ".join(" ".join(texts).split()))
    folded = _fold(text)
    word = max((each for each in words if each in folded), key=lambda w: (len(w), w), default="")
    if not word:
        return None

    def folded_length(end: int) -> int:
        return len(_fold(text[:end]))

    # Folding changes lengths, as from ß to ss.
    at, ends = folded.index(word), range(len(text) + 1)
    start = bisect_right(ends, at, key=folded_length) - 1
    end = bisect_left(ends, at + len(word), key=folded_length)
    before = text[:start] if start <= 20 else f"…{text[start - 20 : start].split(' ', 1)[-1]}"
    return Excerpt(before, text[start:end], text[end : end + 80])
