"""Reading a document into passages, and storing those."""

from itertools import islice

from django.db.models import Sum

from tools.files.content import UnreadableFile
from tools.resources.knowledge.extraction import pages_of
from tools.resources.knowledge.passages import cut
from tools.resources.models import Indexing, Passage, StoredFile

MAX_PASSAGES = 20_000  # in one knowledge base


def read_passages(document: StoredFile) -> list[Passage]:
    """Unsaved. It may take long, so call it outside a transaction. Raises `UnreadableFile`."""
    cuttings = islice(cut(pages_of(document.name, document.read())), MAX_PASSAGES + 1)
    passages = [
        Passage(document=document, number=number, **vars(cutting))
        for number, cutting in enumerate(cuttings)
    ]
    if not passages:
        raise UnreadableFile("The file has no text.")
    return passages


def store_passages(document: StoredFile, passages: list[Passage]) -> None:
    """The caller has locked the knowledge base, and counted them in the document's `Indexing`."""
    siblings = Indexing.objects.filter(document__resource=document.resource_id)
    if siblings.aggregate(held=Sum("passage_count"))["held"] > MAX_PASSAGES:
        raise UnreadableFile(f"A knowledge base holds at most {MAX_PASSAGES:,} passages.")
    Passage.objects.bulk_create(passages, batch_size=500)
