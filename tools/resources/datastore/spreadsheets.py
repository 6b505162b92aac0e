"""Records from a spreadsheet, and a spreadsheet from records. Both run in a capped process."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from core.errors import Refused
from tools.files.writing.delimited import write_csv
from tools.resources.datastore.rows import (
    KEY,
    BadRecord,
    add_column,
    cell_text,
    clean_field_name,
    make_row,
)
from tools.tables.columns import Column, Kind, Value, choose_kinds
from tools.tables.json_rows import read_lines
from tools.tables.layout import add_file
from tools.tables.table import Table


@dataclass(frozen=True)
class ImportOptions:
    key_column: str = ""
    sheet: str = ""
    numbers: str = ""  # a convention of `cell_parsing`
    dates: str = ""
    encoding: str = ""
    as_text: bool = False
    replace_all: bool | None = None  # None if the person has not chosen


def prepare_import(
    path: Path, name: str, options: ImportOptions, most: int, prepared: Path
) -> dict[str, Any]:
    """Check the whole file, and write each record's line and `Row` to `prepared` as a JSON line.

    Returns their `count` and `size`, their `columns`, the `notes`, and whether the file `has_keys`.
    """
    table = Table(for_query=False)
    add_file(table, path, name, options.sheet, options.encoding)
    if table.row_count > most:
        raise Refused(f"A table may have {most:,} rows.")
    key_column = _key_column(list(table.columns), options.key_column)
    columns = [column for name, column in table.columns.items() if name != KEY]
    names: dict[str, str] = {}
    for column in columns:
        add_column(names, column.name)
    if not options.as_text:
        evident = choose_kinds(columns)
        for column in columns:
            column.settle({options.numbers, options.dates}, evident)
        table.notes += filter(None, map(_note, columns))
    size, keys = 0, _Keys(key_column)
    with prepared.open("w") as file:
        for line, cell, fields in _records(table, columns, key_column, options.as_text):
            try:
                row = make_row(keys.take(line, cell, fields), fields)
            except BadRecord as fault:
                raise Refused(f"Line {line}: {fault}") from None
            size += row.size
            file.write(json.dumps([line, *row]) + "\n")
    found = {"count": table.row_count, "size": size, "columns": list(names.values())}
    return found | {"notes": table.notes, "has_keys": key_column is not None}


def _note(column: Column) -> str:
    if column.kind == Kind.NUMBER and column.units and not column.note():
        return f"“{column.name}” holds numbers, without their {next(iter(column.units))}."
    return column.note()


def _key_column(names: list[str], wanted: str) -> str | None:
    wanted = clean_field_name(wanted).lower()
    if wanted and wanted not in names:
        raise Refused(f"There is no column “{wanted}”. The file has: {', '.join(names)}.")
    if KEY in names and wanted not in ("", KEY):
        raise Refused(f"A column named “{KEY}” holds the keys. Rename it to use “{wanted}”.")
    return next((each for each in (wanted or KEY, "id") if each in names), None)


def _records(
    table: Table, columns: list[Column], key_column: str | None, as_text: bool
) -> Iterator[tuple[int, Value, dict[str, Value]]]:
    """Each row's line, its cell in the key column as it is written, and its fields."""
    names = [column.name for column in columns]
    for lines, batch in table.batches():
        cells = [
            list(map(cell_text, batch[each.name])) if as_text else each.convert(batch[each.name])
            for each in columns
        ]
        keys = batch[key_column] if key_column else lines
        for line, key, *values in zip(lines, keys, *cells, strict=True):
            yield line, key, {x: y for x, y in zip(names, values, strict=True) if y != ""}


class _Keys:
    """From the key column, or else a hash of the fields, so that a second import adds nothing."""

    def __init__(self, column: str | None) -> None:
        self.column = column
        self.lines: dict[str, int] = {}
        self.copies: Counter[str] = Counter()
        self.encode = json.JSONEncoder(sort_keys=True).encode

    def take(self, line: int, cell: Value, fields: dict[str, Value]) -> str:
        if self.column is None:
            digest = hashlib.sha256(self.encode(fields).encode()).hexdigest()[:12]
            self.copies[digest] += 1
            return digest if self.copies[digest] == 1 else f"{digest}-{self.copies[digest]}"
        if not (key := cell_text(cell)):
            raise BadRecord(f"the key column, “{self.column}”, is empty.")
        if (first := self.lines.setdefault(key, line)) != line:
            raise BadRecord(f"the key “{key[:60]}” is also on line {first}.")
        return key


def write_export(dumped: Path, columns: Sequence[str], suffix: str, target: Path) -> None:
    """From the lines that `dump_records` wrote."""
    header = [KEY, *columns]
    body = (
        [cell_text(x) if type(x) in (str, dict, list) else x for x in map(record.get, header)]
        for record in read_lines(dumped)
    )
    with target.open("wb") as file:
        if suffix == "csv":
            write_csv(chain([header], body), file)
        else:
            # Imported here to keep XlsxWriter out of start-up.
            from tools.files.writing.workbooks import Sheet, write_xlsx

            write_xlsx([Sheet("", chain([header], body))], file)
