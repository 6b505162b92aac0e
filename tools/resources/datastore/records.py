"""Putting, deleting and reading records. A record is a key and any JSON fields."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from accounts.audit import audit
from accounts.models import Member
from core.db.fields import storable
from core.errors import Refused
from tools.resources.actions import lock_for_writing
from tools.resources.datastore.rows import KEY, Fields, Row, add_column, make_row
from tools.resources.models import RecordImport, Resource, StoredRecord
from tools.tables.table import batched

MAX_RECORDS = 1_000_000
MAX_TOTAL_CHARACTERS = 500_000_000
KEYS_AT_ONCE = 900
READ_AT_ONCE = 5_000

# Django's bulk_create takes five times as long, all of it while other writers wait.
_UPSERT = f"""
    INSERT INTO {StoredRecord._meta.db_table}
        (resource_id, generation, revision, "key", fields, words, size)
    VALUES (%s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (resource_id, generation, "key") DO UPDATE SET revision = excluded.revision,
        fields = excluded.fields, words = excluded.words, size = excluded.size
"""  # noqa: S608


@dataclass
class Change:
    """Rows to store, and what they make of a datastore."""

    columns: list[str]
    rows: list[Row] = field(default_factory=list)
    added_count: int = 0
    added_size: int = 0


def record_json(record: StoredRecord) -> dict[str, Any]:
    return {KEY: record.key, **record.fields}


def search_records(datastore: Resource, search: str) -> QuerySet[StoredRecord]:
    records = datastore.records
    for word in storable(search).casefold().split():
        records = records.filter(words__contains=word)
    return records


def read_records(records: QuerySet[StoredRecord]) -> Iterator[list[tuple[int, str, str]]]:
    """Batches of each record's id, key and JSON, all as they were at one moment."""
    raw = records.values_list("id", "key", Cast("fields", TextField()))
    return batched(raw.iterator(READ_AT_ONCE), READ_AT_ONCE)


def dump_records(datastore: Resource, path: Path, check: Callable[[], None] | None = None) -> int:
    """Write each record as a line of JSON, with its key. Returns their number."""
    count, encode = 0, json.JSONEncoder().encode
    with path.open("w", encoding="utf-8") as file:
        for batch in read_records(datastore.records):
            file.writelines(
                f'{{"{KEY}":{encode(key)}{"," * (fields != "{}")}{fields[1:]}\n'
                for _, key, fields in batch
            )
            count += len(batch)
            if check:
                check()
    return count


def import_notice(datastore: Resource) -> str:
    """What a reader must be told while an import has yet to bring all its records."""
    running = RecordImport.objects.filter(resource=datastore, state__in=RecordImport.UNFINISHED)
    return f"An import into “{datastore}” has not finished." if running.exists() else ""


@transaction.atomic
def put_records(
    member: Member, datastore: Resource, records: Mapping[str, Fields], *, merge: bool = False
) -> list[dict[str, Any]]:
    """Store all of `records` or none. With `merge`, other fields stay and null removes one.

    Returns them as they are stored, each with its key.
    """
    locked = lock_for_writing(member, datastore)
    change = prepare_change(locked.records, columns_in_use(locked), records, merge=merge)
    store_change(locked, change, revision=locked.revision + 1)
    audit(member, "records_put", locked, count=len(change.rows))
    return [{KEY: row.key, **json.loads(row.fields)} for row in change.rows]


@transaction.atomic
def delete_record(member: Member, datastore: Resource, key: str) -> bool:
    locked = lock_for_writing(member, datastore)
    record = locked.records.filter(key=key).only("size").first()
    if record is None:
        return False
    record.delete()
    store_change(locked, Change(locked.columns, added_count=-1, added_size=-record.size))
    audit(member, "record_deleted", datastore)
    return True


def columns_in_use(datastore: Resource) -> list[str]:
    return datastore.columns if datastore.record_count else []


def prepare_change(
    present: QuerySet[StoredRecord],
    columns: list[str],
    records: Mapping[str, Fields],
    *,
    merge: bool,
) -> Change:
    """Work out what putting `records` among the `present` ones comes to. It writes nothing."""
    names = {name.casefold(): name for name in columns}
    stored = present.order_by().values_list("key", "fields", "size")
    earlier = {
        key: (fields, size)
        for keys in batched(records, KEYS_AT_ONCE)
        for key, fields, size in stored.filter(key__in=keys)
    }
    change = Change([], added_count=len(records) - len(earlier))
    for key, fields in records.items():
        before, size = earlier.get(key, ({}, 0))
        named = {add_column(names, name): value for name, value in fields.items()}
        if merge:
            named = {k: v for k, v in (before | named).items() if v is not None or k not in named}
        change.rows.append(row := make_row(key, named))
        change.added_size += row.size - size
    change.columns = list(names.values())
    return change


def store_change(locked: Resource, change: Change, revision: int | None = None) -> None:
    """Raises `Refused` past a limit. `revision` marks the rows as written by a put."""
    locked.record_count += change.added_count
    locked.record_size += change.added_size
    check_limits(locked, locked.record_count, locked.record_size)
    store_rows(locked, locked.generation, change.rows, revision)
    locked.columns = change.columns
    locked.revision += 1
    locked.save(update_fields=["columns", "revision", "generation", "record_count", "record_size"])


def store_rows(
    datastore: Resource, generation: int, rows: Iterable[Row], revision: int | None = None
) -> None:
    owner = Resource._meta.pk.get_db_prep_value(datastore.pk, connection)
    with connection.cursor() as cursor:
        cursor.executemany(_UPSERT.strip(), [(owner, generation, revision, *row) for row in rows])


def check_limits(datastore: Resource, count: int, size: int) -> None:
    if count > MAX_RECORDS or size > MAX_TOTAL_CHARACTERS:
        raise Refused(
            f"“{datastore}” holds at most {MAX_RECORDS:,} records "
            f"and {MAX_TOTAL_CHARACTERS:,} characters."
        )
