"""Tables in JSON: the records in a tool's result, and the file that holds a query's answer."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from core.errors import Refused
from tools.tables.table import Table, batched

SEARCHED_LEVELS = 4
QUOTED_CHARACTERS = 300

# An answer is JSON with one row a line, so that it can be read in pieces.
ANSWER_START = b'{"columns": '
_ROWS_START = ', "rows": [\n'


def write_answer(path: Path, columns: list[str], types: list[str], rows: Iterable[str]) -> int:
    """`rows` are JSON lists. Returns their number."""
    count = 0
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps({"columns": columns, "types": types})[:-1] + _ROWS_START)
        for batch in batched(rows):
            file.write(",\n" * bool(count) + ",\n".join(batch))
            count += len(batch)
        file.write("\n]}\n" if count else "]}\n")
    return count


def read_answer(file: IO[bytes]) -> tuple[list[str], list[str], Iterator[list[Any]]] | None:
    """The columns, their types and the rows. None if the file is no answer."""
    first = file.readline(1_000_000)
    if not first.startswith(ANSWER_START) or not first.endswith(_ROWS_START.encode()):
        return None
    try:
        head = json.loads(first + b"]}")
        return head["columns"], head["types"], _answer_rows(file)
    except (ValueError, KeyError):
        return None


def _answer_rows(file: IO[bytes]) -> Iterator[list[Any]]:
    while lines := file.readlines(1_000_000):
        text = b"".join(lines).removesuffix(b"]}\n").removesuffix(b",\n")
        yield from json.loads(b"[" + text + b"]")


def read_lines(path: Path) -> Iterator[Any]:
    """The values of a file that has one on each line."""
    with path.open("rb") as file:
        while lines := file.readlines(1_000_000):
            yield from json.loads(b"[" + b",".join(x for x in lines if x.strip()) + b"]")


def add_pages(table: Table, pages: Iterable[Any], key: str) -> None:
    """Add the records of results that belong together. One with an id counts once."""
    seen: dict[int, int] = {}
    beside: dict[str, Any] = {}
    count = overlap = twins = 0
    for count, (records, rest) in enumerate(_split_pages(pages, key), 1):
        beside = rest
        kept = []
        for record in records:
            is_repeat = seen.setdefault(hash(json.dumps(record)), count) != count
            has_id = any(name.lower() in ("id", "key", "uuid", "_id") for name in record)
            overlap += is_repeat and has_id
            twins += is_repeat and not has_id
            if not (is_repeat and has_id):
                kept.append(record)
        table.add_records(kept)
    if count > 1:
        table.notes.append(f"{count:,} results were read together.")
    if overlap:
        table.notes.append(f"{overlap:,} records came in more than one result, and count once.")
    if twins:
        table.notes.append(f"{twins:,} rows are the same as one in an earlier result.")
    if beside:
        # It may say that there are more pages.
        quoted = json.dumps(beside, ensure_ascii=False)[:QUOTED_CHARACTERS]
        table.notes.append(f"Beside its rows, the last result has {quoted}")


def _split_pages(
    pages: Iterable[Any], key: str
) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
    """`find_records` for each. An empty page may have null for its list, or leave it out."""
    wrapping: set[str] = set()
    for page in pages:
        records, beside = find_records(page, key)
        if records and records[0] is page:
            if not page or page.keys() <= wrapping:
                records, beside = [], page
        elif isinstance(page, dict):
            wrapping |= page.keys()
        yield records, beside


def find_records(value: Any, key: str = "") -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The one list of records in `value`, or that under the dotted `key`, and what is beside it."""
    if isinstance(value, list):
        return _as_records(value), {}
    if not isinstance(value, dict):
        raise Refused("It is text, not a table or a list of records.")
    if isinstance(value.get("columns"), list) and isinstance(value.get("rows"), list) and not key:
        names = [x.get("name") if isinstance(x, dict) else x for x in value["columns"]]
        rows = value["rows"]
        is_grid = all(isinstance(row, list) for row in rows)
        beside = {name: each for name, each in value.items() if name not in ("columns", "rows")}
        return _as_records([names, *rows] if is_grid else rows), beside
    leaves = dict(_leaves(value))
    lists = {name: each for name, each in leaves.items() if isinstance(each, list)}
    if not lists and not key:
        return [value], {}
    nested = [name for name, each in lists.items() if each and isinstance(each[0], dict | list)]
    fitting = [key] if key in lists else [] if key else nested or list(lists)
    if not key and not any(lists.values()):
        fitting = fitting[:1]
    if len(fitting) != 1:
        raise Refused(f"After a #, name one of its lists: {', '.join(lists) or 'it has none'}.")
    return _as_records(leaves.pop(fitting[0])), leaves


def _leaves(value: dict[str, Any], prefix: str = "", level: int = 1) -> Iterator[tuple[str, Any]]:
    for name, each in value.items():
        if isinstance(each, dict) and level < SEARCHED_LEVELS:
            yield from _leaves(each, f"{prefix}{name}.", level + 1)
        else:
            yield prefix + name, each


def _as_records(items: list[Any]) -> list[dict[str, Any]]:
    if not items or not all(isinstance(each, list) for each in items):
        return [each if isinstance(each, dict) else {"value": each} for each in items]
    header, *rows = items
    if not all(isinstance(name, str) for name in header):
        header, rows = [], items
    names: list[str] = []
    for at in range(max(map(len, items))):
        name = "".join(header[at : at + 1]) or f"column{at + 1}"
        names.append(f"{name}_{at + 1}" if name in names else name)
    return [dict(zip(names, row, strict=False)) for row in rows]
