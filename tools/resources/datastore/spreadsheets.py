import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from accounts.audit import audit
from accounts.models import Member
from core.errors import Refused
from tools.files.writing.formats import make_file
from tools.resources.datastore.columns import typed_records
from tools.resources.datastore.records import (
    KEY,
    BadRecord,
    cell_text,
    clean_field_name,
    put_records,
)
from tools.resources.datastore.tables import Table, Value, read_table
from tools.resources.models import Resource

MAX_IMPORT_BYTES = 10_000_000

_UNIT = re.compile(r"[\[(]\D{1,12}[\])]")


@dataclass(frozen=True)
class ImportOptions:
    key_column: str = ""
    sheet: str = ""
    numbers: str = ""  # a convention of `cell_parsing`
    dates: str = ""
    as_text: bool = False
    replace_all: bool = False


@dataclass(frozen=True)
class Imported:
    count: int
    notes: list[str]


def import_records(
    member: Member, datastore: Resource, name: str, content: bytes, options: ImportOptions
) -> Imported:
    """All or nothing. A record keeps the fields that the file has no column for."""
    if len(content) > MAX_IMPORT_BYTES:
        raise Refused(f"A file to import may have {MAX_IMPORT_BYTES // 1_000_000} MB.")
    table = read_table(name, content, options.sheet)
    key_column = _key_column(table, options.key_column)
    fields = Table({at: each for at, each in table.names.items() if each != KEY}, table.rows, [])
    if options.as_text:
        records, notes = _as_text(fields), list[str]()
    else:
        records, notes = typed_records(fields, {options.numbers, options.dates})
        _refuse_units_row(records)
    lines = (
        _keys_from_content(records) if key_column is None else _keys_from_column(table, key_column)
    )
    # An empty cell empties its field.
    blank = dict.fromkeys(fields.names.values())
    by_key = {key: blank | records[line] for key, line in lines.items()}
    try:
        put_records(member, datastore, by_key, merge=True, replace_all=options.replace_all)
    except BadRecord as fault:
        raise Refused(f"Line {lines[fault.key]}: {fault}") from None
    return Imported(len(by_key), table.notes + notes)


def export_records(member: Member, datastore: Resource, suffix: str) -> tuple[bytes, str]:
    """The file's content and media type."""
    rows = [
        [key, *map(fields.get, datastore.columns)]
        for key, fields in datastore.records.values_list("key", "fields").iterator()
    ]
    file = make_file(f"records.{suffix}", None, [[KEY, *datastore.columns], *rows])
    audit(member, "exported", datastore, count=len(rows))
    return file


def _key_column(table: Table, wanted: str) -> int | None:
    places = {name: at for at, name in table.names.items()}
    wanted = clean_field_name(wanted).lower()
    if wanted and wanted not in places:
        raise Refused(f"There is no column “{wanted}”. The file has: {', '.join(places)}.")
    if KEY in places and wanted not in ("", KEY):
        raise Refused(f"A column named “{KEY}” holds the keys. Rename it to use “{wanted}”.")
    return places.get(wanted or KEY, places.get("id"))


def _as_text(table: Table) -> dict[int, dict[str, Value]]:
    return {
        row.line: {
            name: cell_text(row.cells[at]) for at, name in table.names.items() if at in row.cells
        }
        for row in table.rows
    }


def _refuse_units_row(records: Mapping[int, Mapping[str, Value]]) -> None:
    (line, first), *rest = records.items()
    numeric = {name for _, fields in rest for name, x in fields.items() if not isinstance(x, str)}
    units = [
        name
        for name, value in first.items()
        if isinstance(value, str) and (name in numeric or _UNIT.fullmatch(value))
    ]
    if first and len(units) == len(first):
        raise Refused(f"Line {line} holds units or a second header, not a record. Remove it.")


def _keys_from_column(table: Table, column: int) -> dict[str, int]:
    lines: dict[str, int] = {}
    for row in table.rows:
        key = cell_text(row.cells.get(column))
        if not key:
            raise Refused(f"Line {row.line}: the key column, “{table.names[column]}”, is empty.")
        if lines.setdefault(key, row.line) != row.line:
            raise Refused(f"Line {row.line}: the key “{key[:60]}” is also on line {lines[key]}.")
    return lines


def _keys_from_content(records: Mapping[int, Mapping[str, Value]]) -> dict[str, int]:
    """Each record's line by a hash of its fields, so that importing a file again adds nothing."""
    seen: Counter[str] = Counter()
    lines = {}
    for line, fields in records.items():
        digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:12]
        seen[digest] += 1
        lines[digest if seen[digest] == 1 else f"{digest}-{seen[digest]}"] = line
    return lines
