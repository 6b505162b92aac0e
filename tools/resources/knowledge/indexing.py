"""Indexing in the background. A worker holds a document by a lease, and keeps its place in the
database, so another worker can go on where it died."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet

from core.errors import LeaseLost
from core.leases import Lease
from tools.discovery.ranking.embedder import Embedder
from tools.discovery.ranking.vectors import to_bytes
from tools.discovery.retrieval_model import embedder_loader
from tools.files.content import UnreadableFile
from tools.resources.knowledge.passages import read_passages, store_passages
from tools.resources.knowledge.search import passage_as_document
from tools.resources.models import Indexing, Passage, Resource

State = Indexing.State

MAX_ATTEMPTS = 3
EMBEDDED_AT_ONCE = 32
RENEWAL_SECONDS = 10
INDEXING_LEASE = Lease(Indexing, timedelta(seconds=120), "lease_ends_at")


def index_next() -> bool:
    """Take one document one step further. Returns whether any was due.

    Reading comes before embedding, so that each can soon be found by its words.
    """
    embedder = embedder_loader().current()
    due = _due_documents(embedder)
    oldest = due.order_by("document__created_at")
    indexing = oldest.filter(passage_count=0).first() or oldest.first()
    if indexing is None:
        return False
    if lease := INDEXING_LEASE.claim(due.filter(pk=indexing.pk), attempts=F("attempts") + 1):
        with suppress(LeaseLost, Indexing.DoesNotExist):
            _do_next_step(
                Indexing.objects.select_related("document").get(pk=indexing.pk, lease=lease),
                embedder,
            )
    return True


def _due_documents(embedder: Embedder | None) -> QuerySet[Indexing]:
    has_work = Q(state__in=Indexing.UNFINISHED)
    if embedder:
        is_embedded = Q(embedder=embedder.identity, embedded_count=F("passage_count"))
        has_work |= Q(state=State.READY) & ~is_embedded
    return Indexing.objects.filter(has_work, Q(lease=None) | INDEXING_LEASE.lapsed())


def _do_next_step(indexing: Indexing, embedder: Embedder | None) -> None:
    try:
        if indexing.attempts > MAX_ATTEMPTS:
            raise UnreadableFile(
                f"Indexing was interrupted {MAX_ATTEMPTS} times. Upload the file again."
            )
        if not indexing.passage_count:
            _read(indexing)
        elif embedder:
            _embed_batch(indexing, embedder)
    except UnreadableFile as problem:
        with transaction.atomic():
            _save_progress(indexing, state=State.FAILED, problem=str(problem), passage_count=0)
            indexing.document.passages.all().delete()
    else:
        is_done = embedder is None or indexing.embedded_count == indexing.passage_count
        _save_progress(indexing, state=State.READY if is_done else State.EMBEDDING)
    INDEXING_LEASE.release(INDEXING_LEASE.held(indexing), attempts=0)


def _read(indexing: Indexing) -> None:
    _save_progress(indexing, state=State.READING)
    document = indexing.document
    renewed = time.monotonic()

    def keep_lease() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > RENEWAL_SECONDS:
            _save_progress(indexing)
            renewed = time.monotonic()

    reading = read_passages(document, check=keep_lease)
    with transaction.atomic():
        Resource.objects.select_for_update(no_key=True).filter(pk=document.resource_id).first()
        _save_progress(indexing, passage_count=len(reading.passages), problem=reading.problem)
        store_passages(document, reading.passages)


def _embed_batch(indexing: Indexing, embedder: Embedder) -> None:
    done = indexing.embedded_count if indexing.embedder == embedder.identity else 0
    batch = list(indexing.document.passages.filter(number__gte=done)[:EMBEDDED_AT_ONCE])
    for passage in batch:
        document = passage_as_document(passage, indexing.document.name)
        passage.vector = to_bytes(embedder.embed_document(document))
    with transaction.atomic():
        _save_progress(indexing, embedder=embedder.identity, embedded_count=done + len(batch))
        Passage.objects.bulk_update(batch, ["vector"])


def _save_progress(indexing: Indexing, **fields: Any) -> None:
    """Also renews the lease. Raises `LeaseLost` if another worker has the document."""
    INDEXING_LEASE.renew(indexing, **fields)
    vars(indexing).update(fields)
