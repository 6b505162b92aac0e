"""Documents' vectors in the database. Any process asks for them; only a worker computes them."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from django.db import transaction

from core.background import send_after_commit
from tools.discovery.models import Revisions, StoredVector
from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.embedder import Embedder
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
