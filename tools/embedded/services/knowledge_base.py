from functools import partial
from typing import Annotated, Any

from pydantic import Field

from tools.calls.context import Call
from tools.embedded.paging import Offset, list_page
from tools.embedded.service import Service
from tools.resources.access import (
    ResourceArgument,
    find_resource,
    find_resources,
    has_resource_of_kind,
)
from tools.resources.knowledge.citations import cite
from tools.resources.models import Indexing, Kind

MAX_PASSAGES_RETURNED = 10

service = Service(
    "knowledge-base",
    "Knowledge Base",
    "Find the passages of a knowledge base's documents that answer a question.",
    locked=True,
    offered=partial(has_resource_of_kind, Kind.KNOWLEDGE_BASE),
)


@service.tool("Search Knowledge", read_only=True)
def search(
    call: Call,
    query: Annotated[str, Field(min_length=1, max_length=2_000, description="In plain words.")],
    limit: Annotated[int, Field(ge=1, le=MAX_PASSAGES_RETURNED)] = 5,
    resource: Annotated[
        str | None,
        Field(
            max_length=100, description="Its slug or id. An agent may leave it out to search all."
        ),
    ] = None,
) -> dict[str, Any]:
    """Search the documents of a knowledge base for passages that answer a question, best first.

    Some may not be relevant. Cite those that you use by document and page, linked to their `url`.
    """
    # Imported here to keep NumPy out of listing the tools.
    from tools.resources.knowledge.search import search_passages

    knowledge_bases = find_resources(call.context, Kind.KNOWLEDGE_BASE, resource)
    answer: dict[str, Any] = {
        "passages": [*map(cite, search_passages(knowledge_bases, query, limit))]
    }
    unread = Indexing.objects.filter(
        document__resource__in=knowledge_bases, state__in=Indexing.UNFINISHED, passage_count=0
    )
    if count := unread.count():
        answer["documentsNotIndexedYet"] = count
    return answer


@service.tool("List Documents", read_only=True)
def list_documents(
    call: Call, offset: Offset = 0, resource: ResourceArgument = None
) -> dict[str, Any]:
    """List the documents of a knowledge base, and whether each is indexed."""
    documents = find_resource(call.context, Kind.KNOWLEDGE_BASE, resource).files
    return list_page(
        "documents",
        documents.select_related("indexing"),
        offset,
        lambda each: {"name": each.name, "state": each.indexing.state},
    )
