"""Showing a person how a text changed, with invisible characters spelled out."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, islice

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from approvals.argument_display import reveal_hidden_html

MAX_DIFF_CHARACTERS = 30_000
MAX_DIFF_MARKS = 500
# Unchanged text is kept for this many characters on each side of a change.
CONTEXT = 200
# difflib's time can grow with the cube of the length, so longer texts get a rougher comparison.
CLOSE_COMPARISON_SIZE = 150
NEARBY_LINES = 5

_LINE = re.compile(r".*\n")
_WORD = re.compile(r"\w+[^\S\n]?|.", re.DOTALL)
_CUT_NOTICE = SafeString('<p class="notice warning">The difference is too long to show whole.</p>')

# A tag ("del", "ins", or "span" for what stayed) and its text.
_Piece = tuple[str, str]


def render_diff(before: str, after: str, *, whole: bool = False) -> SafeString:
    """HTML that marks removed and added words, and folds long unchanged stretches.

    Unless every change must be there `whole`, its size is bounded. Where
    it is cut, it ends with a notice.
    """
    shown: list[tuple[str, SafeString]] = []
    room, notice = sys.maxsize if whole else MAX_DIFF_CHARACTERS, ""
    pieces = list(islice(_compare_texts(before, after), None if whole else MAX_DIFF_MARKS + 1))
    for number, (tag, text) in enumerate(pieces, 1):
        if room <= 0 or (number > MAX_DIFF_MARKS and not whole):
            notice = _CUT_NOTICE
            break
        if tag == "span" and len(text) > 3 * CONTEXT:
            head = text[:CONTEXT] if number > 1 else ""
            tail = text[-CONTEXT:] if number < len(pieces) else ""
            head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
            parts = [(tag, head), ("small", "⋯ unchanged ⋯"), (tag, tail)]
        else:
            # A long removal leaves room for what took its place.
            parts = [(tag, text[: max(room // 2, 3 * CONTEXT) if tag == "del" else room])]
            notice = _CUT_NOTICE if parts[0][1] != text else notice
        shown += [(name, reveal_hidden_html(part)) for name, part in parts]
        room -= sum(len(part) for _, part in parts)
    marks = format_html_join("", "<{0}>{1}</{0}>", shown)
    return format_html('<pre class="diff">{}</pre>{}', marks, notice)


def _compare_texts(before: str, after: str) -> Iterator[_Piece]:
    stretches = (
        stretch
        for old, new in _compare(_lines(before), _lines(after))
        for stretch in ([(old, new)] if old == new else _compare_words(old, new))
    )
    pieces = (
        piece
        for old, new in stretches
        for piece in ([("span", new)] if old == new else [("del", old), ("ins", new)])
        if piece[1]
    )
    for tag, run in groupby(pieces, lambda piece: piece[0]):
        yield tag, "".join(text for _, text in run)


def _compare_words(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Compare each old line with the nearby new line that rewords it, if one does."""
    if len(old) + len(new) > 2 * MAX_DIFF_CHARACTERS:
        yield old, new
        return
    waiting = [(line, set(_WORD.findall(line))) for line in _LINE.findall(new)]
    for line in _LINE.findall(old):
        words = set(_WORD.findall(line))
        shares = [_share_in_common(words, theirs) for _, theirs in waiting[:NEARBY_LINES]]
        # Words that two different lines share by chance would make both hard to read.
        if max(shares, default=0) < 0.5:
            yield line, ""
            continue
        best = shares.index(max(shares))
        yield "", "".join(added for added, _ in waiting[:best])
        yield from _compare(_WORD.findall(line), _WORD.findall(waiting[best][0]))
        del waiting[: best + 1]
    yield "", "".join(added for added, _ in waiting)


def _share_in_common(words: set[str], others: set[str]) -> float:
    fewer = words if len(words) <= len(others) else others
    return sum(map(len, words & others)) / sum(map(len, fewer))


def _lines(text: str) -> list[str]:
    return _LINE.findall(f"{text}\n") if text else []


def _compare(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, str]]:
    """Both texts in stretches that are in turn the same and different."""
    pairs: Iterator[tuple[str, str]]
    if max(len(old), len(new)) > CLOSE_COMPARISON_SIZE:
        pairs = _compare_in_one_pass(old, new)
    else:
        steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        pairs = (("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in steps)
    runs = (list(run) for _, run in groupby(pairs, lambda pair: pair[0] == pair[1]))
    return [("".join(a for a, _ in run), "".join(b for _, b in run)) for run in runs]


def _compare_in_one_pass(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str]]:
    # How many more of each item are still to come in the new text than in the old.
    surplus = Counter(new)
    surplus.subtract(old)
    i = j = 0
    while i < len(old) and j < len(new):
        if old[i] == new[j]:
            yield old[i], new[j]
            i, j = i + 1, j + 1
        elif surplus[new[j]] > 0 and surplus[old[i]] >= 0:
            yield "", new[j]
            surplus[new[j]] -= 1
            j += 1
        else:
            yield old[i], ""
            surplus[old[i]] += 1
            i += 1
    yield "".join(old[i:]), "".join(new[j:])
