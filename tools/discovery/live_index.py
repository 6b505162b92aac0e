"""An organization's index of one kind of thing, held in memory, and its stored vectors.

Any process asks for vectors; only a worker computes them.
"""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache

from django.db import transaction
from django.db.models import QuerySet

from core.background import send_after_commit
from core.db.prepared import prepared
from tools.discovery.models import Revisions, StoredVector, Trace
from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.embedder import Embedder
from tools.discovery.ranking.index import Index
from tools.discovery.ranking.vectors import Vector, from_bytes, to_bytes

EMBED_TASK = "tools.discovery.tasks.embed_documents"
BATCH_SIZE = 64


def request_vectors(
    organization_id: uuid.UUID,
    kind: str,
    documents: Iterable[Document],
    fingerprints: Mapping[str, str],
) -> None:
    """Queue those whose stored vector is missing, or was made from other text or another model."""
    rows = StoredVector.objects.filter(organization=organization_id, kind=kind)
    stored = dict(rows.values_list("document_id", "fingerprint"))
    wanted = [
        StoredVector(
            organization_id=organization_id,
            kind=kind,
            document_id=document.id,
            fingerprint=fingerprints[document.id],
            document=asdict(document),
        )
        for document in documents
        if stored.get(document.id) != fingerprints[document.id]
    ]
    if wanted:
        StoredVector.objects.bulk_create(
            wanted,
            batch_size=500,
            update_conflicts=True,
            unique_fields=["organization", "document_id"],
            update_fields=["fingerprint", "document", "vector"],
        )
        send_after_commit(EMBED_TASK)


def load_vectors(
    organization_id: uuid.UUID, kind: str, fingerprints: Mapping[str, str]
) -> dict[str, Vector]:
    rows = StoredVector.objects.filter(organization=organization_id, kind=kind)
    return {
        id_: from_bytes(vector)
        for id_, fingerprint, vector in rows.values_list("document_id", "fingerprint", "vector")
        if vector is not None and fingerprints.get(id_) == fingerprint
    }


def embed_batch(embedder: Embedder) -> bool:
    """Compute some of the queued vectors. False if there were none."""
    rows = list(StoredVector.objects.filter(vector=None).order_by("id")[:BATCH_SIZE])
    if not rows:
        return False
    documents = [Document(**row.document) for row in rows]
    vectors = [to_bytes(embedder.embed_document(document)) for document in documents]
    with transaction.atomic():
        for row, document, vector in zip(rows, documents, vectors, strict=True):
            # A document that changed in the meantime stays queued.
            StoredVector.objects.filter(pk=row.pk, fingerprint=row.fingerprint).update(
                vector=vector, document=None, fingerprint=embedder.fingerprint(document)
            )
        for organization_id in {row.organization_id for row in rows}:
            Revisions.raise_count(organization_id, "vectors")
    return True


MAX_ORGANIZATIONS_IN_MEMORY = 100


@prepared
def _revisions(organization_id: uuid.UUID) -> QuerySet[Revisions]:
    return Revisions.objects.filter(organization=organization_id)


@prepared
def _changed_traces(organization_id: uuid.UUID, model: str, revision: int) -> QuerySet[Trace]:
    """All members' traces of each tool whose traces changed after `revision`."""
    ours = Trace.objects.filter(organization=organization_id, model_identity=model)
    changed = ours.filter(revision__gt=revision).values("document_id")
    return ours.filter(document_id__in=changed).only("document_id", "vector")


class LiveIndex:
    """It holds every document that it was given, so each search must name those it may see."""

    def __init__(self, organization_id: uuid.UUID, kind: str) -> None:
        self._organization_id, self._kind = organization_id, kind
        self._lock = threading.Lock()
        self._documents: dict[str, Document] = {}
        self._index: Index | None = None
        # What the index was last given. None: it must be read again.
        self._embedder: Embedder | None = None
        self._fingerprints: dict[str, str] = {}
        self._vectors_revision: int | None = None
        self._resets: int | None = None
        self._traces_revision = 0

    def put(self, documents: Iterable[Document]) -> None:
        """Add or replace documents. Those that are unchanged cost only the comparison."""
        with self._lock:
            for document in documents:
                if self._documents.get(document.id) != document:
                    self._documents[document.id] = document
                    self._fingerprints.pop(document.id, None)
                    self._index = None

    def current(self, embedder: Embedder | None) -> Index:
        """The index, brought up to date with the stored vectors and traces."""
        with self._lock:
            if embedder is not self._embedder:
                self._embedder, self._fingerprints, self._index = embedder, {}, None
            if self._index is None:
                self._index = Index(list(self._documents.values()))
                self._vectors_revision = None
            if embedder:
                self._request_missing(embedder)
                self._index = self._refreshed(self._index, embedder)
            return self._index

    def _request_missing(self, embedder: Embedder) -> None:
        if len(self._fingerprints) < len(self._documents):
            new = [each for each in self._documents.values() if each.id not in self._fingerprints]
            fingerprints = {each.id: embedder.fingerprint(each) for each in new}
            request_vectors(self._organization_id, self._kind, new, fingerprints)
            self._fingerprints |= fingerprints

    def _refreshed(self, index: Index, embedder: Embedder) -> Index:
        counts = next(iter(_revisions(self._organization_id)), None) or Revisions()
        if counts.vectors != self._vectors_revision:
            stored = load_vectors(self._organization_id, self._kind, self._fingerprints)
            index, self._resets = index.with_vectors(stored), None
        if self._kind == "tool":
            if counts.resets != self._resets:
                index.set_traces(self._traces(embedder, changed_after=-1))
            elif counts.traces != self._traces_revision:
                index.update_traces(self._traces(embedder, self._traces_revision))
        self._vectors_revision, self._traces_revision = counts.vectors, counts.traces
        self._resets = counts.resets
        return index

    def _traces(self, embedder: Embedder, changed_after: int) -> dict[str, list[Vector]]:
        traces = defaultdict(list)
        for trace in _changed_traces(self._organization_id, embedder.identity, changed_after):
            traces[trace.document_id].append(from_bytes(trace.vector))
        return traces


@lru_cache(maxsize=3 * MAX_ORGANIZATIONS_IN_MEMORY)
def live_index(organization_id: uuid.UUID, kind: str) -> LiveIndex:
    """For connections, resources and skills. Tools have `tool_index`."""
    return LiveIndex(organization_id, kind)
