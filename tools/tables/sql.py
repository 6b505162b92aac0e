"""Answering SQL over tables with DuckDB. The SQL is treated as code: it runs in a capped process,
and only after the tables are loaded and DuckDB is locked away from files and addresses."""

import datetime
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from core.errors import Refused
from tools.files.encodings import decode_text
from tools.files.tables import is_table
from tools.tables.cell_parsing import NO_VALUE
from tools.tables.columns import AmbiguousColumn, Column, Kind, choose_kinds
from tools.tables.json_rows import add_pages, read_answer, read_lines, write_answer
from tools.tables.layout import add_file
from tools.tables.table import BATCH_ROWS, Table, batched

QUOTED_CHARACTERS = 1_500
EXACT_DECIMALS = 6

_SETTINGS: dict[str, Any] = {
    "threads": 2,
    "memory_limit": "600MB",
    "temp_directory": "spill",
    "max_temp_directory_size": "2GB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}
_KEPT_TYPES = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|INTEGER|DOUBLE|FLOAT|DATE|TIME(STAMP)?"
)
_DECIMAL = re.compile(r"DECIMAL\(\d+,\d+\)")
# The import form's labels, as this tool's arguments.
_AS_ARGUMENTS = {
    "Choose its format under “Numbers”.": 'Pass numbers: "point" (1,234.5) or "comma" (1.234,5).',
    "Choose its format under “Dates”.": 'Pass dates: "day" or "month", whichever comes first.',
    "Under “Sheet”, name": "After a #, name",
}


@dataclass(frozen=True)
class Source:
    """A file, a datastore's records, or results that belong together. The last two a line each."""

    kind: Literal["file", "records", "results"]
    path: Path
    name: str
    part: str = ""  # a sheet, or the key of a list
    encoding: str = ""
    columns: Sequence[str] = field(default_factory=tuple)  # those that are known beforehand


def answer_query(
    sql: str, tables: Mapping[str, Sequence[Source]], chosen: set[str], answer: Path, limit: int
) -> dict[str, Any]:
    """Write the answer, of at most `limit` bytes. Returns its `count` of rows, and the `tables`.

    `chosen` has the conventions for numbers and dates that the caller chose.
    """
    import duckdb  # here, so that only the capped process loads it

    database = duckdb.connect(config=_SETTINGS)
    described = {}
    for name, sources in tables.items():
        try:
            described[name] = _load(database, name, sources, chosen)
        except (Refused, duckdb.Error) as error:
            raise Refused(f"The table {name}: {_as_arguments(error)}") from None
    database.execute(
        "SET TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
    )
    try:
        kinds = [each.type.name for each in database.extract_statements(sql)]
        if kinds == ["MULTI"]:
            # Any statement with a PIVOT is of this kind. Only a query can stand in brackets.
            sql = "FROM (" + sql.rstrip("; \r\n") + "\n)"
        elif kinds != ["SELECT"]:
            raise Refused("Give one SELECT statement. The tables cannot be changed.")
        result = database.sql(sql)
        types = [_plain_type(str(each)) for each in result.types]
        rows = _json_rows(result, types, limit)
        return {"count": write_answer(answer, result.columns, types, rows), "tables": described}
    except duckdb.PermissionException:
        raise Refused("SQL reaches no file or address. Name your data under `tables`.") from None
    except duckdb.Error as error:
        listed = json.dumps(described, ensure_ascii=False)[: 4 * QUOTED_CHARACTERS]
        raise Refused(f"{str(error)[:QUOTED_CHARACTERS]}\n\nThe tables: {listed}") from None


def _as_arguments(error: Exception) -> str:
    message = str(error)[:QUOTED_CHARACTERS]
    for label, argument in _AS_ARGUMENTS.items():
        message = message.replace(label, argument)
    return message


def _plain_type(name: str) -> str:
    """The type in which a column of the answer is kept."""
    if name.startswith("TIMESTAMP"):
        return "TIMESTAMP"
    if _KEPT_TYPES.fullmatch(name) or _DECIMAL.fullmatch(name):
        return name
    return "JSON" if name.endswith("]") or name.startswith(("STRUCT", "MAP", "JSON")) else "VARCHAR"


def _json_rows(result: Any, types: list[str], limit: int) -> Iterator[str]:
    cells = []
    for number, kind in enumerate(types, 1):
        cell = f"#{number}" if kind == "JSON" else f"#{number}::{kind}"
        if kind in ("DOUBLE", "FLOAT"):
            # JSON has no infinity. In SQL, what is divided by zero is usually NULL.
            cell = f"CASE WHEN isfinite({cell}) THEN {cell} END"
        cells.append(cell)
    rows = result.project(f"json_array({', '.join(cells)})::VARCHAR")
    for batch in batched(row[0] for row in rows.iter_rows(BATCH_ROWS)):
        limit -= len("".join(batch).encode()) + 2 * len(batch)
        if limit < 0:
            raise Refused("The answer is too large to keep. Select fewer rows or columns.")
        yield from batch


def _load(database: Any, name: str, sources: Sequence[Source], chosen: set[str]) -> dict[str, Any]:
    """Create the table. Returns its `rows`, its `columns` with their types, and any `notes`."""
    if len(sources) == 1:
        with sources[0].path.open("rb") as file:
            if answer := read_answer(file):
                names, types, rows = answer
                kinds = [_plain_type(each) for each in types]
                cells = (zip(*batch, strict=True) for batch in batched(rows))
                texts = (list(map(_answer_cells, kinds, each)) for each in cells)
                return _create(database, name, names, kinds, texts, {})
    table = Table(for_query=True)
    _add_sources(table, sources)
    if not table.columns:
        table.add([], {"value": ()})
    columns = list(table.columns.values())
    evident, doubts = choose_kinds(columns), {}
    for at, column in enumerate(columns):
        try:
            column.settle(chosen, evident)
        except AmbiguousColumn as doubt:
            column.kind, doubts[at] = Kind.TEXT, _as_arguments(doubt)
    types = list(map(_sql_type, columns))
    batches = (list(map(_sql_cells, columns, types, x.values())) for _, x in table.batches())
    described = _create(database, name, list(table.columns), types, batches, doubts)
    notes = [*table.notes, *doubts.values(), *filter(None, map(_note, columns))]
    return described | ({"notes": notes} if notes else {})


def _answer_cells(sql_type: str, cells: Sequence[Any]) -> list[str]:
    write = json.dumps if sql_type == "JSON" else str
    return ["" if cell is None else write(cell) for cell in cells]


def _add_sources(table: Table, sources: Sequence[Source]) -> None:
    documents = []
    for source in sources:
        table.add([], dict.fromkeys(source.columns, ()))
        if source.kind == "records" or source.name.lower().endswith((".jsonl", ".ndjson")):
            table.add_records(_json_lines(source))
        elif source.kind == "results":
            documents.append(source)
        elif is_table(source.name) or not _starts_like_json(source.path):
            if not (is_table(source.name) or re.search(r"\.(txt|dat|tab)$|^[^.]*$", source.name)):
                raise Refused(f"“{source.name}” is not a spreadsheet, CSV or JSON file.")
            add_file(table, source.path, source.name, source.part, source.encoding)
        else:
            documents.append(source)
    if documents:
        pages = (page for source in documents for page in _json_values(source))
        add_pages(table, pages, documents[0].part)


def _starts_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(200).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))


def _json_lines(source: Source) -> Iterator[dict[str, Any]]:
    try:
        for each in read_lines(source.path):
            yield each if type(each) is dict else {"value": each}
    except ValueError:
        raise Refused(f"“{source.name}” has a line that is not JSON.") from None


def _json_values(source: Source) -> Iterable[Any]:
    if source.kind == "results":
        return read_lines(source.path)
    try:
        return [json.loads(decode_text(source.name, source.path.read_bytes(), source.encoding))]
    except ValueError as error:
        raise Refused(f"“{source.name}” is not valid JSON: {error}.") from None


def _sql_type(column: Column) -> str:
    if column.holds_instants:
        return "TIMESTAMP"
    if column.has_strays or column.kind == Kind.TEXT:
        return "VARCHAR"
    if column.kind == Kind.BOOLEAN:
        return "BOOLEAN"
    if column.kind == Kind.DATE:
        return "TIMESTAMP" if column.has_times else "DATE"
    if column.decimals > EXACT_DECIMALS:
        return "DOUBLE"
    # Money adds up to the cent.
    return f"DECIMAL(38,{column.decimals})" if column.decimals else "BIGINT"


def _sql_cells(column: Column, sql_type: str, cells: Sequence[Any]) -> Sequence[str]:
    """An empty cell is NULL, and so is the like of "n/a" in a column that is not text."""
    if column.holds_instants:
        return [_in_utc(cell) for cell in column.convert(cells)]
    values = column.convert_to_text(cells)
    if sql_type != "VARCHAR" and column.blank_count:
        return ["" if each.casefold() in NO_VALUE else each for each in values]
    return values


def _in_utc(text: Any) -> str:
    if not text or text.casefold() in NO_VALUE:
        return ""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise Refused(f"“{text}” is not a time.") from None
    return str(moment.astimezone(datetime.UTC).replace(tzinfo=None) if moment.tzinfo else moment)


def _note(column: Column) -> str:
    if column.holds_instants:
        return f"“{column.name}” is in UTC."
    if column.has_strays:
        return f"{column.note()} So the column is text: use TRY_CAST to compare or add it."
    if column.kind != Kind.TEXT and column.blank_count:
        return f"“{column.name}” has NULL for {column.blank_count:,} cells such as “n/a”."
    if column.kind == Kind.NUMBER and (unit := next(iter(column.units), "")):
        return f"“{column.name}” " + ("has 0.075 for 7.5%." if unit == "%" else f"is in {unit}.")
    return column.note()


def _create(
    database: Any,
    name: str,
    names: list[str],
    types: list[str],
    batches: Iterable[Sequence[Sequence[str]]],
    doubts: Mapping[int, str],
) -> dict[str, Any]:
    """Each batch is a list of columns. One in doubt fails only the queries that use it."""
    count, loaded = 0, Path("loaded.csv")
    with loaded.open("w", encoding="utf-8", newline="") as file:
        for batch in batches:
            # Every cell is quoted, and a last one keeps an empty row from being a blank line.
            rows = map('","'.join, zip(*map(_escaped, batch), strict=True))
            file.write('"' + '",0\r\n"'.join(rows) + '",0\r\n')
            count += len(batch[0])
    stored = f"stored.{_quoted(name)}"
    declared = {f"c{at}": each for at, each in enumerate([*types, "INTEGER"])}
    database.execute("ATTACH IF NOT EXISTS ':memory:' AS stored")
    database.execute(
        f"CREATE TABLE {stored} AS FROM read_csv(?, columns = ?, auto_detect = false, "
        "header = false, delim = ',', quote = '\"', escape = '\"', new_line = '\\r\\n', "
        "max_line_size = 8000000, buffer_size = 16000000)",
        [str(loaded), declared],
    )
    loaded.unlink()
    cells = [
        f"error({_quoted(doubts[at], chr(39))})::VARCHAR" if at in doubts else f"c{at}"
        for at in range(len(names))
    ]
    selected = ", ".join(f"{x} AS {_quoted(y or x)}" for x, y in zip(cells, names, strict=True))
    database.execute(f"CREATE VIEW {_quoted(name)} AS SELECT {selected} FROM {stored}")  # noqa: S608
    # DuckDB tells names that are alike apart.
    final = database.sql(f"FROM {_quoted(name)}").columns
    return {"rows": count, "columns": dict(zip(final, types, strict=True))}


def _escaped(cells: Sequence[str]) -> Sequence[str]:
    return [cell.replace('"', '""') for cell in cells] if '"' in "".join(cells) else cells


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark
