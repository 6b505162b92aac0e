"""Splitting a document into passages, and storing them. None crosses a page or a heading."""

import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from django.db.models import QuerySet, Sum

from core.db.fields import storable
from tools.files.content import Page, UnreadableFile
from tools.files.formats import SUFFIXES, check_not_foreign, suffix_of
from tools.files.reading import Check, read_stored_file
from tools.resources.models import Indexing, Passage, StoredFile

# Little more than the retrieval model reads.
MAX_PASSAGE_CHARACTERS = 700
MAX_HEADING_CHARACTERS = 120
MAX_PASSAGES = 20_000  # in one knowledge base

START_CHARACTERS = 40

_WORD = re.compile(r"[^\s。\uff01\uff1f]+")
_WITHIN_WORD = re.compile(r"[^\s。\uff01\uff1f]\S")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_HEADING = re.compile(r"#{1,6} +(\S.*)")
# Where to cut, best first: after a paragraph, a sentence, a line or a word.
_BREAKS = [re.compile(each) for each in (r"\n\s*\n", r"[.!?]\s|[。\uff01\uff1f]", r"\n", r"\s")]


@dataclass(frozen=True)
class Reading:
    passages: list[Passage]  # unsaved
    problem: str = ""  # what of the document is not among them


def check_format(name: str) -> None:
    check_not_foreign(name)
    if suffix_of(name) not in SUFFIXES:
        raise UnreadableFile(
            f"“{name}” is not a PDF, Word, PowerPoint, spreadsheet, picture, mail, "
            "Markdown, HTML or text file."
        )


def split_pages(pages: Iterable[Page], earlier: Iterable[str] = ()) -> Iterator[Passage]:
    """`earlier` are the passages of the document's last version. Those still there stay whole."""
    by_start = defaultdict(list)
    for text in earlier:
        by_start[text[:START_CHARACTERS]].append(text)
    for page in pages:
        for heading, section in _sections(page.text):
            for piece in _split_around(section.strip(), by_start):
                yield Passage(page=page.number, heading=heading, text=piece)


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """A section's text starts with its headings, so that no word of the document is lost."""
    heading, has_body, in_code = "", False, False
    lines: list[str] = []
    for raw in unicodedata.normalize("NFC", text).splitlines():
        line = storable(_CONTROL.sub("", raw)).rstrip()
        in_code ^= line.startswith("```")
        if not in_code and (title := _HEADING.fullmatch(line)):
            if has_body:
                yield heading, "\n".join(lines)
                lines, has_body = [], False
            line, heading = title[1], title[1][:MAX_HEADING_CHARACTERS]
        elif line:
            has_body = True
        lines.append(line)
    yield heading, "\n".join(lines)


def _split_around(text: str, by_start: dict[str, list[str]]) -> Iterator[str]:
    """Cut only what lies between earlier passages, so that an edit does not move later cuts."""
    done = 0
    for word in _WORD.finditer(text) if by_start and len(text) > MAX_PASSAGE_CHARACTERS else ():
        at = word.start()
        alike = by_start.get(text[at : at + START_CHARACTERS], ()) if at >= done else ()
        for piece in alike:
            end = at + len(piece)
            if text.startswith(piece, at) and not _WITHIN_WORD.match(text, end - 1):
                yield from _split_section(text[done:at])
                yield piece
                done = end
                break
    yield from _split_section(text[done:])


def _split_section(text: str) -> Iterator[str]:
    text, start = text.strip(), 0
    while start < len(text):
        end = start + MAX_PASSAGE_CHARACTERS
        if end < len(text):
            earliest = start + MAX_PASSAGE_CHARACTERS // 3
            ends = ([each.end() for each in rule.finditer(text, earliest, end)] for rule in _BREAKS)
            end = next(filter(None, ends), [end])[-1]
        if piece := text[start:end].strip():
            yield piece
        start = end


def read_passages(
    document: StoredFile, earlier: Iterable[str] = (), check: Check = None
) -> Reading:
    """Slow, so call it outside a transaction. Raises `UnreadableFile`."""
    content = read_stored_file(document, check=check)
    passages = list(islice(split_pages(content.pages, earlier), MAX_PASSAGES + 1))
    for number, passage in enumerate(passages):
        passage.document, passage.number = document, number
    if not passages:
        raise UnreadableFile("The file has no text.")
    if not (unread := content.unread_pages):
        return Reading(passages)
    pages = f"Page {unread[0].number}" + (f" and {len(unread) - 1:,} more" if unread[1:] else "")
    return Reading(passages, f"{pages}: {unread[0].note}")


def keep_citations(passages: list[Passage], earlier: QuerySet[Passage]) -> None:
    """Give each unchanged passage the id that it had, which is what a citation links to."""
    ids: dict[str, deque[UUID]] = defaultdict(deque)
    for pk, text in earlier.values_list("pk", "text"):
        ids["".join(text.split())].append(pk)
    for passage in passages:
        if same := ids.get("".join(passage.text.split())):
            passage.pk = same.popleft()


def store_passages(document: StoredFile, passages: list[Passage]) -> None:
    """The caller has locked the knowledge base, and counted them in the document's `Indexing`."""
    siblings = Indexing.objects.filter(document__resource=document.resource_id)
    if siblings.aggregate(held=Sum("passage_count"))["held"] > MAX_PASSAGES:
        raise UnreadableFile(f"A knowledge base holds at most {MAX_PASSAGES:,} passages.")
    Passage.objects.bulk_create(passages, batch_size=500)
