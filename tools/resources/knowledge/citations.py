"""Passages as a search answers with them, and as a chat cites them."""

from collections.abc import Iterable
from typing import Any

from core.web.links import public_url
from tools.models import ToolCall
from tools.resources.models import Passage

SEARCH = "knowledge-base_search"


def cite(passage: Passage) -> dict[str, Any]:
    return {
        "document": passage.document.name,
        "page": passage.page,
        "section": passage.heading or None,
        "text": passage.text,
        "url": public_url("resources:passage", passage.pk),
    }


def citations_in(records: Iterable[ToolCall]) -> list[dict[str, Any]]:
    """The passages that these calls found. Not read from the reply, which a model could make up."""
    by_id = {
        passage["url"].split("/")[-2]: passage
        for record in records
        if record.name == SEARCH and record.status == ToolCall.Status.SUCCEEDED
        for passage in record.result.value["passages"]
    }
    return [passage | {"id": passage_id} for passage_id, passage in by_id.items()]
