"""Putting and deleting records. A record is a key and any JSON fields."""

import json
from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from accounts.audit import audit
from accounts.models import Member
from core.db.fields import storable
from core.errors import Refused
from core.schemas.fields import text_of
from tools.resources.actions import check_may_write, lock_for_writing
from tools.resources.models import MAX_KEY_CHARACTERS, Resource, StoredRecord

KEY = "key"  # a record's key goes by this name wherever it stands beside the fields
MAX_RECORDS = 50_000
MAX_COLUMNS = 100
MAX_NAME_CHARACTERS = 100
MAX_RECORD_CHARACTERS = 16_000
MAX_TOTAL_CHARACTERS = 50_000_000
BATCH = 500

Fields = Mapping[str, Any]


class BadRecord(Refused):
    def __init__(self, key: str, reason: str) -> None:
        super().__init__(reason)
        self.key = key


def cell_text(value: Any) -> str:
    return "" if value is None else storable(text_of(value))


def record_json(record: StoredRecord) -> dict[str, Any]:
    return {KEY: record.key, **record.fields}


def clean_key(key: object) -> str:
    return cell_text(key).strip()


def clean_field_name(name: str) -> str:
    return " ".join(storable(name).split())


def search_records(datastore: Resource, search: str) -> QuerySet[StoredRecord]:
    records = datastore.records.all()
    for word in storable(search).casefold().split():
        records = records.filter(words__contains=word)
    return records


def put_records(
    member: Member,
    datastore: Resource,
    records: Mapping[str, Fields],
    *,
    merge: bool = False,
    replace_all: bool = False,
) -> list[StoredRecord]:
    """Store all of `records` or none. With `merge`, other fields stay and null removes one."""
    check_may_write(member, datastore)
    # Most of the work, so it comes before the lock, for which SQLite makes every writer wait.
    rows, columns = _prepare(datastore, records, merge, replace_all)
    with transaction.atomic():
        locked = lock_for_writing(member, datastore)
        if locked.revision != datastore.revision:
            rows, columns = _prepare(locked, records, merge, replace_all)
        if replace_all:
            locked.records.all().delete()
        StoredRecord.objects.bulk_create(
            rows,
            batch_size=BATCH,
            update_conflicts=True,
            unique_fields=["resource", "key"],
            update_fields=["fields", "words", "size"],
        )
        _check_limits(locked)
        locked.columns = columns
        _raise_revision(locked)
        audit(member, "records_replaced" if replace_all else "records_put", locked, count=len(rows))
    return rows


@transaction.atomic
def delete_record(member: Member, datastore: Resource, key: str) -> bool:
    locked = lock_for_writing(member, datastore)
    deleted, _ = locked.records.filter(key=key).delete()
    if deleted:
        _raise_revision(locked)
        audit(member, "record_deleted", datastore)
    return bool(deleted)


def _raise_revision(locked: Resource) -> None:
    locked.revision += 1
    locked.save(update_fields=["columns", "revision"])


def _prepare(
    datastore: Resource, records: Mapping[str, Fields], merge: bool, replace_all: bool
) -> tuple[list[StoredRecord], list[str]]:
    """The rows to store, and the datastore's columns with them."""
    builds_on_others = not replace_all and datastore.records.exists()
    columns = {name.casefold(): name for name in datastore.columns if builds_on_others}
    earlier = _fields_by_key(datastore, list(records)) if merge and builds_on_others else {}
    rows = []
    for key, fields in records.items():
        named = {_column(columns, key, name): value for name, value in fields.items()}
        if merge:
            merged = earlier.get(key, {}) | named
            named = {k: v for k, v in merged.items() if v is not None or k not in named}
        rows.append(_row(datastore, key, named))
    return rows, list(columns.values())


def _fields_by_key(datastore: Resource, keys: list[str]) -> dict[str, dict[str, Any]]:
    stored = datastore.records.values_list("key", "fields")
    batches = (keys[start : start + BATCH] for start in range(0, len(keys), BATCH))
    return {key: fields for batch in batches for key, fields in stored.filter(key__in=batch)}


def _column(columns: dict[str, str], key: str, name: str) -> str:
    """The spelling that the datastore already has for this name, or else this one."""
    if known := columns.get(name.casefold()):
        return known
    name = clean_field_name(name)
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or name.casefold() == KEY:
        raise BadRecord(
            key, f"A field's name has 1 to {MAX_NAME_CHARACTERS} characters, and is not “{KEY}”."
        )
    name = columns.setdefault(name.casefold(), name)
    if len(columns) > MAX_COLUMNS:
        raise Refused(f"A datastore has at most {MAX_COLUMNS} different fields.")
    return name


def _row(datastore: Resource, key: str, fields: dict[str, Any]) -> StoredRecord:
    if not 0 < len(key) <= MAX_KEY_CHARACTERS:
        raise BadRecord(key, f"A key has 1 to {MAX_KEY_CHARACTERS} characters.")
    try:
        size = len(key) + len(json.dumps(fields, ensure_ascii=False, allow_nan=False))
    except ValueError:
        raise BadRecord(key, "A record cannot hold NaN or infinity.") from None
    if size > MAX_RECORD_CHARACTERS:
        raise BadRecord(key, f"A record has at most {MAX_RECORD_CHARACTERS:,} characters of JSON.")
    words = "\n".join([key, *map(cell_text, fields.values())]).casefold()
    return StoredRecord(resource=datastore, key=key, fields=fields, words=words, size=size)


def _check_limits(datastore: Resource) -> None:
    held = datastore.records.aggregate(count=Count("*"), size=Sum("size", default=0))
    if held["count"] > MAX_RECORDS or held["size"] > MAX_TOTAL_CHARACTERS:
        raise Refused(
            f"“{datastore}” holds at most {MAX_RECORDS:,} records "
            f"and {MAX_TOTAL_CHARACTERS:,} characters."
        )
