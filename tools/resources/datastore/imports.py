"""Importing and exporting a datastore's records.

An import checks its whole file first, and then stores a batch at a time, so other writers get their
turn. It keeps its place in the database, and another worker goes on where one died.

Records that replace the present ones, or fill an empty datastore, are stored as a new generation,
which nobody sees until one statement makes it the current one. Those that are added to others are
tried against the limits first, and then stored among them.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from django.core.files import File
from django.db import transaction
from django.db.models import F, Q

from accounts.audit import audit
from accounts.models import Member
from core.background import send_after_commit
from core.errors import LeaseLost, Refused
from core.leases import Lease
from core.processes import ProcessFailed, run_capped
from tools.artifacts import MAX_ARTIFACT_BYTES, safe_file_name
from tools.files.tables import is_table
from tools.resources.actions import DELETED_AT_ONCE, PAUSE_SECONDS, lock_for_writing
from tools.resources.datastore import records
from tools.resources.datastore.records import Change, check_limits, prepare_change, store_change
from tools.resources.datastore.rows import BadRecord, Row
from tools.resources.datastore.spreadsheets import ImportOptions, prepare_import, write_export
from tools.resources.models import RecordImport, Resource, StoredRecord
from tools.tables.json_rows import read_lines
from tools.tables.table import batched

State = RecordImport.State

MAX_IMPORT_BYTES = MAX_ARTIFACT_BYTES
MAX_SECONDS = 600
MAX_MEMORY_BYTES = 1_500_000_000
MAX_ATTEMPTS = 3
# A file up to this size is imported while its dialog is open.
AT_ONCE_BYTES = 250_000
STORED_AT_ONCE = 2_500

IMPORT_LEASE = Lease(RecordImport, end_field="lease_ends_at")
TASK = "tools.resources.tasks.import_records"


def start_import(
    member: Member, datastore: Resource, file: "File[Any]", options: ImportOptions
) -> RecordImport:
    """A small file is imported now, and raises `Refused` if it fails. A large one is queued."""
    name = safe_file_name(file.name or "")
    if not (is_table(name) or name.lower().endswith(".txt")):
        raise Refused(f"“{name}” is not a CSV or .xlsx file.")
    if file.size > MAX_IMPORT_BYTES:
        raise Refused(f"A file to import may have {MAX_IMPORT_BYTES // 1_000_000} MB.")
    job = RecordImport(
        resource=datastore, member=member, name=name, size=file.size, options=asdict(options)
    )
    job.file.save(name, file, save=False)
    try:
        _queue(job)
    except Refused:
        job.file.delete(save=False)
        raise
    if job.size <= AT_ONCE_BYTES:
        _work_on(job)
        job = RecordImport.objects.filter(pk=job.pk).first() or job
        RecordImport.objects.filter(pk=job.pk).delete()
        if job.state != State.DONE:
            raise Refused(job.problem or "The import was cancelled.")
    return job


@transaction.atomic
def _queue(job: RecordImport) -> None:
    locked = lock_for_writing(job.member, job.resource)
    earlier = RecordImport.objects.filter(resource=locked)
    if earlier.filter(state__in=RecordImport.UNFINISHED).exists():
        raise Refused("Another import into this datastore has not finished.")
    earlier.delete()
    locked.revision += 1
    locked.save(update_fields=["revision"])
    if job.options["replace_all"] or not locked.record_count:
        job.generation = locked.revision
    job.save()
    if job.size <= AT_ONCE_BYTES:
        job.lease = IMPORT_LEASE.claim(RecordImport.objects.filter(pk=job.pk))
    else:
        send_after_commit(TASK)


@transaction.atomic
def dismiss_import(member: Member, datastore: Resource, pk: UUID) -> None:
    """Forget a finished import, or cancel one that has changed nothing yet."""
    locked = lock_for_writing(member, datastore)
    if job := RecordImport.objects.filter(resource=locked, pk=pk).first():
        if not (job.is_finished or job.can_be_cancelled):
            raise Refused("The import has begun to add records, so it will finish.")
        if not job.is_finished:
            audit(member, "import_cancelled", locked)
            _mark_for_sweeping(locked.pk)
        job.delete()


def import_next() -> bool:
    """Carry out the oldest import that no worker holds. Returns whether there was one."""
    due = RecordImport.objects.filter(
        Q(lease=None) | IMPORT_LEASE.lapsed(), state__in=RecordImport.UNFINISHED
    )
    job = due.order_by("created_at").first()
    if job is None:
        return False
    if lease := IMPORT_LEASE.claim(due.filter(pk=job.pk), attempts=F("attempts") + 1):
        with suppress(RecordImport.DoesNotExist):
            _work_on(
                RecordImport.objects.select_related("resource", "member").get(
                    pk=job.pk, lease=lease
                )
            )
    return True


def _work_on(job: RecordImport) -> None:
    with suppress(LeaseLost), tempfile.TemporaryDirectory(prefix="pinkfish-") as scratch:
        try:
            if job.attempts > MAX_ATTEMPTS:
                raise Refused(f"The import was interrupted {MAX_ATTEMPTS} times.")
            _Import(job, Path(scratch)).run()
        except (Refused, ProcessFailed) as fault:
            cause = "" if isinstance(fault, Refused) else "The file could not be read. "
            with transaction.atomic():
                _mark_for_sweeping(job.resource_id)
                IMPORT_LEASE.renew(job, state=State.FAILED, problem=f"{cause}{fault}")
        job.file.storage.delete(job.file.name)


class _Import:
    def __init__(self, job: RecordImport, scratch: Path) -> None:
        self.job, self.options = job, ImportOptions(**job.options)
        self.source, self.prepared = scratch / "source", scratch / "prepared"
        self.renewed_at = time.monotonic()

    def run(self) -> None:
        job = self.job
        with job.file.open("rb") as stored, self.source.open("wb") as copy:
            shutil.copyfileobj(stored, copy)
        arguments = self.source, job.name, self.options, records.MAX_RECORDS, self.prepared
        self.found = run_capped(
            prepare_import,
            *arguments,
            seconds=MAX_SECONDS,
            memory_bytes=MAX_MEMORY_BYTES,
            check=self._keep_lease,
        )
        check_limits(job.resource, self.found["count"], self.found["size"])
        if job.generation is None and not job.stored_count:
            self._try_adding()
        IMPORT_LEASE.renew(
            job, state=State.STORING, total_count=self.found["count"], notes=self.found["notes"]
        )
        if job.generation is None:
            self._add()
        else:
            self._fill_generation(job.generation)

    def _datastore(self) -> Resource:
        if found := Resource.objects.filter(pk=self.job.resource_id).first():
            return found
        raise LeaseLost

    def _keep_lease(self) -> None:
        if time.monotonic() - self.renewed_at > 1:
            IMPORT_LEASE.renew(self.job)
            self.renewed_at = time.monotonic()

    def _batches(self) -> Iterator[list[list[Any]]]:
        """Those that have not been stored yet. Each entry is a line and a `Row`'s values."""
        entries = read_lines(self.prepared)
        for _ in range(self.job.stored_count):
            next(entries)
        return batched(entries, STORED_AT_ONCE)

    def _count_stored(self, count: int) -> None:
        """Within the batch's transaction, which it undoes if the import was cancelled."""
        stored = self.job.stored_count + count
        IMPORT_LEASE.renew(self.job, stored_count=stored, attempts=0)
        self.job.stored_count = stored

    def _change(self, datastore: Resource, batch: list[list[Any]]) -> Change:
        # An empty cell empties its field. Fields that the file has no column for stay.
        blank = dict.fromkeys(self.found["columns"])
        given = {key: blank | json.loads(fields) for _, key, fields, *_ in batch}
        try:
            columns = records.columns_in_use(datastore)
            return prepare_change(datastore.records, columns, given, merge=True)
        except BadRecord as fault:
            line = next(line for line, key, *_ in batch if key == fault.key)
            raise Refused(f"Line {line}: {fault}") from None

    def _try_adding(self) -> None:
        if not self.found["has_keys"] and self.options.replace_all is None:
            raise Refused(
                "The file has no key column, so a changed row cannot update its record. "
                "Choose whether to add its rows or to replace the present records."
            )
        datastore = self._datastore()
        count, size = datastore.record_count, datastore.record_size
        for batch in self._batches():
            change = self._change(datastore, batch)
            count, size = count + change.added_count, size + change.added_size
            self._keep_lease()
        check_limits(datastore, count, size)

    def _add(self) -> None:
        job = self.job
        for batch in self._batches():
            # Most of the work comes before the lock, for which SQLite makes every writer wait.
            seen = self._datastore()
            change = self._change(seen, batch)
            with transaction.atomic():
                locked = lock_for_writing(job.member, job.resource)
                is_current = locked.revision == seen.revision
                store_change(locked, change if is_current else self._change(locked, batch))
                audit(job.member, "records_put", locked, count=len(batch))
                self._count_stored(len(batch))
        IMPORT_LEASE.renew(job, state=State.DONE)

    def _fill_generation(self, generation: int) -> None:
        job = self.job
        for batch in self._batches():
            with transaction.atomic():
                locked = lock_for_writing(job.member, job.resource)
                self._count_stored(len(batch))
                records.store_rows(locked, generation, (Row(*each[1:]) for each in batch))
            time.sleep(PAUSE_SECONDS)
        with transaction.atomic():
            locked = lock_for_writing(job.member, job.resource)
            IMPORT_LEASE.renew(job, state=State.DONE)
            self._make_current(locked, generation)
            action = "records_replaced" if self.options.replace_all else "records_put"
            audit(job.member, action, locked, count=self.found["count"])

    def _make_current(self, locked: Resource, generation: int) -> None:
        """What was put since the import began is kept, as if it had come just after."""
        since = locked.all_records.filter(revision__gt=generation).order_by("revision")
        meanwhile = dict(since.values_list("key", "fields"))
        filled = locked.all_records.filter(generation=generation)
        merge = not self.options.replace_all
        change = prepare_change(filled, self.found["columns"], meanwhile, merge=merge)
        if locked.record_count:
            _mark_for_sweeping(locked.pk)
        locked.generation = generation
        locked.record_count, locked.record_size = self.found["count"], self.found["size"]
        store_change(locked, change)


def _mark_for_sweeping(datastore_id: UUID) -> None:
    Resource.objects.filter(pk=datastore_id).update(has_leftovers=True)
    send_after_commit(TASK)


def sweep_leftovers() -> bool:
    """Delete a batch of records of a generation not in use. Returns whether any was due."""
    due = Resource.objects.filter(has_leftovers=True)
    if not due.exists():
        return False
    with transaction.atomic():
        if (locked := due.select_for_update(no_key=True).first()) is None:
            return False
        filling = RecordImport.objects.filter(resource=locked, state__in=RecordImport.UNFINISHED)
        being_filled = filling.values_list("generation", flat=True).first()
        rows = locked.all_records.order_by()
        newer = rows.filter(generation__gt=locked.generation)
        # Two ranges, since an index cannot seek to "any other".
        for stale in (
            rows.filter(generation__lt=locked.generation),
            newer.filter(generation__lt=being_filled) if being_filled else newer,
        ):
            batch = stale.values("pk")[:DELETED_AT_ONCE]
            if StoredRecord.objects.filter(pk__in=batch).delete()[0]:
                break
        else:
            due.filter(pk=locked.pk).update(has_leftovers=False)
    time.sleep(PAUSE_SECONDS)
    return True


def export_records(member: Member, datastore: Resource, suffix: str) -> IO[bytes]:
    """A "csv" or "xlsx" file of all the records. It is gone once it is closed."""
    with tempfile.TemporaryDirectory(prefix="pinkfish-") as scratch:
        dumped, target = Path(scratch, "records"), Path(scratch, "export")
        count = records.dump_records(datastore, dumped)
        # After the records, so that a field that came meanwhile is not left out.
        datastore.refresh_from_db(fields=["columns"])
        arguments = dumped, datastore.columns, suffix, target
        try:
            run_capped(write_export, *arguments, seconds=MAX_SECONDS, memory_bytes=MAX_MEMORY_BYTES)
        except ProcessFailed as failure:
            raise Refused(f"The export was stopped. {failure}") from None
        audit(member, "exported", datastore, count=count)
        return target.open("rb")
