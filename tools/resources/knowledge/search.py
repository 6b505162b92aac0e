"""Finding passages, with the ranking that discovery uses for tools."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath
from uuid import UUID

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.index import Index, make_query
from tools.discovery.ranking.vectors import from_bytes
from tools.discovery.retrieval_model import embedder_loader
from tools.resources.models import Indexing, Passage, Resource

INDEXES_KEPT = 8

# The documents that can be searched, each with whether all its vectors fit the model.
Contents = frozenset[tuple[UUID, bool]]


def search_passages(
    knowledge_bases: Iterable[Resource], question: str, limit: int
) -> list[Passage]:
    embedder = embedder_loader().current()
    identity = embedder.identity if embedder else ""
    query = make_query(question, embedder)
    matches = [
        match
        for each in knowledge_bases
        for match in _index(_contents(each, identity), identity).search(query, limit=limit)
    ]
    best = [UUID(each.id) for each in sorted(matches, key=lambda each: -each.confidence)[:limit]]
    found = Passage.objects.select_related("document__resource").defer("vector").in_bulk(best)
    return [found[pk] for pk in best if pk in found]


def passage_as_document(passage: Passage, file_name: str) -> Document:
    return Document(str(passage.pk), passage.heading, passage.text, PurePosixPath(file_name).stem)


def _contents(knowledge_base: Resource, identity: str) -> Contents:
    rows = Indexing.objects.filter(document__resource=knowledge_base, passage_count__gt=0)
    return frozenset(
        (row.pk, row.embedder == identity and row.embedded_count == row.passage_count)
        for row in rows
    )


@lru_cache(maxsize=INDEXES_KEPT)
def _index(contents: Contents, _identity: str) -> Index:
    """A document's passages never change, so the arguments say all that the index depends on."""
    is_embedded = dict(contents)
    passages = Passage.objects.filter(document__in=is_embedded).select_related("document")
    documents, vectors = [], {}
    for passage in passages.order_by("document__name", "number").iterator():
        documents.append(passage_as_document(passage, passage.document.name))
        if is_embedded[passage.document_id] and passage.vector:
            vectors[str(passage.pk)] = from_bytes(passage.vector)
    return Index(documents, vectors)
