"""A table of any length: its cells wait in a scratch file while its columns are surveyed."""

import gc
import json
import marshal
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from core.errors import Refused
from tools.tables.columns import Column, Value

T = TypeVar("T")

MAX_TABLE_COLUMNS = 1_000
BATCH_ROWS = 10_000
FLATTENED_LEVELS = 3

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Cells by their column's name.
Batch = Mapping[str, Sequence[Value]]


def batched(items: Iterable[T], size: int = BATCH_ROWS) -> Iterator[list[T]]:
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


class Table:
    def __init__(self, *, for_query: bool) -> None:
        """A query takes more than an import: percents as numbers, and columns without a name."""
        self.for_query = for_query
        self.columns: dict[str, Column] = {}
        self.notes: list[str] = []  # what was left out
        self.row_count = 0
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        # Rows hold no cycles, and looking through them for some takes a fifth of the time.
        gc.set_threshold(100_000)

    def add(self, lines: Sequence[int], batch: Batch) -> None:
        for name, cells in batch.items():
            if name not in self.columns:
                if len(self.columns) >= MAX_TABLE_COLUMNS:
                    raise Refused(f"A table may have {MAX_TABLE_COLUMNS:,} columns.")
                self.columns[name] = Column(name, reads_percents=self.for_query)
            self.columns[name].survey(lines, cells)
        if lines:
            self._sizes.append(self._scratch.write(marshal.dumps((list(lines), dict(batch)), 2)))
        self.row_count += len(lines)

    def add_records(self, records: Iterable[Mapping[str, Any]]) -> None:
        """JSON objects. `{"address": {"city": …}}` gives the column `address_city`."""
        for batch in batched(records):
            first = self.row_count + 1
            self.add(range(first, first + len(batch)), _columns_of(batch))

    def batches(self) -> Iterator[tuple[Sequence[int], Batch]]:
        """The cells as they were added, with their lines. Each batch has every column."""
        self._scratch.seek(0)
        for size in self._sizes:
            lines, batch = marshal.loads(self._scratch.read(size))  # noqa: S302
            yield lines, {name: batch.get(name) or [""] * len(lines) for name in self.columns}


def _columns_of(records: Sequence[Mapping[str, Any]], level: int = 1) -> dict[str, list[Value]]:
    names = dict.fromkeys(name for shape in dict.fromkeys(map(tuple, records)) for name in shape)
    columns: dict[str, list[Value]] = {}
    for name in islice(names, MAX_TABLE_COLUMNS + 1):
        values = [record.get(name) for record in records]
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict} and level < FLATTENED_LEVELS:
            inner = _columns_of([each or {} for each in values], level + 1)
            nested = {f"{name}_{each}": cells for each, cells in inner.items()}
            if not nested.keys() & (names.keys() | columns.keys()):
                columns |= nested
                continue
        columns[_cell(name)] = list(map(_cell, values))  # type: ignore[index]
    return columns


def _cell(value: Any) -> Value:
    if type(value) is str:
        return value if value.isprintable() else _UNSTORABLE.sub("\ufffd", value)
    if value is None or (type(value) is float and not math.isfinite(value)):
        return ""
    return _cell(json.dumps(value, ensure_ascii=False)) if type(value) in (dict, list) else value
