"""Splitting delimited text into rows, whatever its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tools.files.content import CellBudget, UnreadableFile

SEPARATORS = "\t;,|"
SAMPLE_CHARACTERS = 64_000
SAMPLE_ROWS = 100

# Excel's way to name the separator, on a first line of its own.
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?\r?\n')
# As a table comes when it is copied from a chat.
_FENCED = re.compile(r"\s*```\w*\r?\n(.*\n)```\s*", re.DOTALL)


def read_csv(text: str) -> list[list[str]]:
    return CellBudget().trim_rows(row for _, row in numbered_rows([text]))


def numbered_rows(
    pieces: Iterable[str], *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row of a text that comes in pieces, with the line that the row starts on.

    `strict` refuses a quote that is out of place.
    """
    pieces, start = iter(pieces), ""
    for piece in pieces:
        start += piece
        if len(start) > SAMPLE_CHARACTERS and not start.lstrip().startswith("```"):
            break
    fenced = _FENCED.fullmatch(start)
    start = fenced[1] if fenced else start
    declared = _DECLARED.match(start)
    start = start[declared.end() :] if declared else start
    line = first = 1 + bool(fenced) + bool(declared)
    try:
        separator = declared[1] if declared else _detect_separator(start[:SAMPLE_CHARACTERS])
        reader = _reader(chain([start], pieces), separator, strict)
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise UnreadableFile(
            f"Line {line}: The CSV cannot be read: {error}. Is a quote left open?"
        ) from None


def _reader(pieces: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(_lines(pieces), delimiter=separator, skipinitialspace=True, strict=strict)


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        # The last line may go on in the next piece.
        *lines, rest = io.StringIO(rest + piece, newline="").readlines() or [""]
        yield from lines
    if rest:
        yield rest


def _detect_separator(sample: str) -> str:
    """The one that splits the most rows alike. `csv.Sniffer` fails on a title above the header."""

    def fit(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in islice(_reader([sample], separator), SAMPLE_ROWS))
        split = [(rows, width) for width, rows in widths.items() if width > 1]
        # A separator that only some cells hold, as in a single column of notes, is none.
        return max((each for each in split if each[0] >= widths[1]), default=(0, 0))

    best = max(SEPARATORS, key=fit)
    return best if fit(best)[0] else ","
