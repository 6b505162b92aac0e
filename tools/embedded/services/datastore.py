from functools import partial
from typing import Annotated, Any

from pydantic import Field

from tools.calls.context import Call, ToolError
from tools.embedded.paging import Offset
from tools.embedded.service import Service
from tools.resources.access import ResourceArgument, find_resource, has_resource_of_kind
from tools.resources.datastore.filters import FieldName, Where, filter_records
from tools.resources.datastore.records import (
    delete_record,
    import_notice,
    put_records,
    record_json,
)
from tools.resources.datastore.rows import KEY, MAX_KEY_CHARACTERS, clean_key
from tools.resources.models import Kind

MAX_CONDITIONS = 20
MAX_RETURNED = 200

service = Service(
    "datastore",
    "Datastore",
    "Get, put, filter and delete the records of a datastore.",
    locked=True,
    offered=partial(has_resource_of_kind, Kind.DATASTORE),
)

Key = Annotated[str, Field(max_length=MAX_KEY_CHARACTERS)] | int


@service.tool("Get a Record", read_only=True)
def get(call: Call, key: Key, resource: ResourceArgument = None) -> dict[str, Any]:
    """Look up one record of a datastore by its key. `record` is null if there is none."""
    datastore = find_resource(call.context, Kind.DATASTORE, resource)
    record = datastore.records.filter(key=clean_key(key)).first()
    return {"record": record_json(record) if record else None}


@service.tool("Put a Record", destructive=True, idempotent=True)
def put(
    call: Call,
    record: Annotated[dict[str, Any], Field(description="Its fields, by name.")],
    key: Annotated[Key | None, Field(description="Leave it out to add a new record.")] = None,
    merge: Annotated[
        bool, Field(description="Change only the given fields. A null removes one.")
    ] = False,
    resource: ResourceArgument = None,
) -> dict[str, Any]:
    """Save a record in a datastore: add a row to the table, or replace the one with this key."""
    context = call.context
    datastore = find_resource(context, Kind.DATASTORE, resource)
    fields = dict(record)
    keys = {clean_key(key), clean_key(fields.pop(KEY, None))} - {""}
    if len(keys) > 1:
        raise ToolError(f"`key` and the record's “{KEY}” differ.")
    # A new key comes from the call, so that repeating the call adds nothing.
    chosen = keys.pop() if keys else call.record.pk.hex[:12]
    with context.supervisor.writing():
        [saved] = put_records(context.member, datastore, {chosen: fields}, merge=merge)
    return {"record": saved}


@service.tool("Filter Records", read_only=True)
def filter(
    call: Call,
    search: Annotated[
        str, Field(max_length=200, description="Words that a record must have, in any field.")
    ] = "",
    where: Annotated[
        list[Where] | None, Field(max_length=MAX_CONDITIONS, description="All must hold.")
    ] = None,
    order_by: FieldName | None = None,
    descending: bool = False,
    limit: Annotated[int, Field(ge=1, le=MAX_RETURNED)] = 25,
    offset: Offset = 0,
    resource: ResourceArgument = None,
) -> dict[str, Any]:
    """List, count or find the records of a datastore: the rows of its table that match.

    Text is compared without letter case. Dates are text in the form 2024-01-31.
    """
    datastore = find_resource(call.context, Kind.DATASTORE, resource)
    page, notice = slice(offset, offset + limit), import_notice(datastore)
    found, total = filter_records(datastore, where or (), search, order_by, descending, page)
    return {
        "records": list(map(record_json, found)),
        "total": total,
        "nextOffset": page.stop if page.stop < total else None,
    } | ({"note": notice} if notice else {})


@service.tool("Delete a Record", destructive=True, idempotent=True)
def delete(call: Call, key: Key, resource: ResourceArgument = None) -> dict[str, Any]:
    """Delete one record of a datastore by its key."""
    context = call.context
    datastore = find_resource(context, Kind.DATASTORE, resource)
    with context.supervisor.writing():
        return {"deleted": delete_record(context.member, datastore, clean_key(key))}
