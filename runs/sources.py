"""The passages of knowledge bases that a run's answer used."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from runs.models import Run
from runs.timeline import Text, Timeline, walk_calls
from tools.models import ToolCall
from tools.resources.knowledge.citations import SEARCH, Citation, citations_in


def shown_sources(timeline: Timeline) -> list[Citation]:
    """Of all that the run said, once it has ended."""
    if not timeline.is_finished:
        return []
    said = "\n".join(item.text for item in timeline.items if isinstance(item, Text))
    return citations_in((each.record for each in walk_calls(timeline.items)), said)


def describe_sources(runs: Iterable[Run]) -> dict[UUID, list[dict[str, Any]]]:
    """By run, as the APIs list them: places that a caller without an account can look up."""
    answered = {run.job: run for run in runs if run.output}
    searches = defaultdict(list)
    for record in ToolCall.objects.filter(job__in=answered, name=SEARCH):
        searches[record.job].append(record)
    described: dict[UUID, list[dict[str, Any]]] = defaultdict(list)
    for job, records in searches.items():
        places = described[answered[job].pk]
        for citation in citations_in(records, answered[job].output):
            place = {key: citation[key] for key in ("document", "page", "section")}
            places += [place] * (place not in places)
    return described
