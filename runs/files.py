"""The files that a run made."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from runs.models import Run
from tools.models import Artifact

# The tools with which a run hands over a file. Other artifacts hold tools' raw results.
WRITING_TOOLS = (
    "artifacts_write_artifact",
    "artifacts_write_artifact_from_url",
    "data-analysis_chart",
)


def made_files(runs: Iterable[Run]) -> QuerySet[Artifact]:
    """All that their calls stored. These are for the run-as member alone."""
    return Artifact.objects.filter(call__job__in=[run.job for run in runs])


def written_files(run: Run) -> QuerySet[Artifact]:
    """Those that are part of its answer, which a caller from outside may have too."""
    return made_files([run]).filter(call__name__in=WRITING_TOOLS)


def describe_file(file: Artifact, url: str) -> dict[str, Any]:
    """As the APIs list it."""
    facts = {"name": file.name, "media_type": file.media_type, "size": file.size}
    return {"id": str(file.pk), **facts, "url": url}
