"""The part of the load benchmark that works on an install's database, through `pinkfish shell`."""

import statistics
import time
import uuid
from typing import Any

from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from accounts.models import Member
from runs.models import Conversation, Run

PAGES = [
    "/",
    "/chat/",
    "/agents/",
    "/agents/sales/monitor/",
    "/monitor/",
    "/monitor/?status=failed",
    "/monitor/?agent=sales",
    "/approvals/",
    "/admin/",
]
# It lists no runs. Timed in turn with each page, it cancels out the machine's changing speed.
YARDSTICK = "/workflows/"
COPIES_AT_ONCE = 5000
TIMINGS = 25


def signed_in() -> Client:
    client = Client(headers={"Host": "127.0.0.1"})
    client.force_login(Member.objects.get().user)
    return client


def copy_run(run_id: str, total: int) -> str:
    """Copy a real run, with all that it stored, until `total` runs have its status."""
    run = Run.objects.get(pk=run_id)
    parts = [
        run.conversation,
        run,
        *run.events.all(),
        *run.turns.all(),
        *run.calls(),
        *run.pauses(),
    ]
    while (missing := total - Run.objects.filter(status=run.status).count()) > 0:
        links = [_new_links() for _ in range(min(missing, COPIES_AT_ONCE))]
        with transaction.atomic():
            for part in parts:
                _insert_copies(part, links)
    return str(Run.objects.filter(status=run.status).latest("created_at").pk)


def _new_links() -> dict[str, Any]:
    run_id, now = uuid.uuid4(), connection.ops.adapt_datetimefield_value(timezone.now())
    return {
        "conversation_id": uuid.uuid4().hex,
        "run_id": run_id.hex,
        "job": f"run.{run_id}",
        "created_at": now,
        "updated_at": now,
    }


def _insert_copies(part: Any, links: list[dict[str, Any]]) -> None:
    """In plain SQL, since a million model instances would take many minutes."""
    meta = part._meta
    fields = [field for field in meta.fields if field is not meta.auto_field]
    stored = {
        field.column: field.get_db_prep_save(getattr(part, field.attname), connection)
        for field in fields
    }
    own_link = {Conversation: "conversation_id", Run: "run_id"}.get(type(part))
    rows = []
    for each in links:
        row = stored | each | {"id": each[own_link] if own_link else uuid.uuid4().hex}
        rows.append([row[column] for column in stored])
    columns, blanks = ", ".join(f'"{column}"' for column in stored), ", ".join(["%s"] * len(stored))
    sql = f"INSERT INTO {meta.db_table} ({columns}) VALUES ({blanks})"
    connection.cursor().executemany(sql, rows)


def time_pages() -> dict[str, tuple[int, float, float]]:
    """Each page's queries, median milliseconds, and median time in multiples of the yardstick's."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")  # as autovacuum would have
    client, figures = signed_in(), {}
    for page in PAGES:
        with CaptureQueriesContext(connection) as queries:
            client.get(page)
        count = len(queries)
        pairs = [(_seconds(client, page), _seconds(client, YARDSTICK)) for _ in range(TIMINGS)]
        figures[page] = (
            count,
            round(1000 * statistics.median(own for own, _ in pairs), 1),
            statistics.median(own / yardstick for own, yardstick in pairs),
        )
    return figures


def _seconds(client: Client, page: str) -> float:
    began = time.perf_counter()
    assert client.get(page).status_code == 200, page
    return time.perf_counter() - began
