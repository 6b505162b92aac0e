"""Deleting what is older than PINKFISH_RETENTION_DAYS. The audit log is kept."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import Pause
from runs.keys import JOB_PREFIX, run_id_of
from runs.models import Conversation, Run
from tools.models import Artifact, ToolCall

# Small transactions, since SQLite has one writer.
BATCH = 200


def delete_older_than(cutoff: datetime) -> None:
    # A call whose outcome is unknown stays, with its run, until a person has settled it.
    in_doubt = ToolCall.objects.filter(status=ToolCall.Status.UNKNOWN)
    jobs_in_doubt = in_doubt.filter(job__startswith=JOB_PREFIX).values_list("job", flat=True)
    unsettled = Q(pk__in={run_id_of(job) for job in jobs_in_doubt})
    for runs in _batches(Run.objects.filter(~unsettled, finished_at__lt=cutoff)):
        jobs = [run.job for run in runs.only("pk")]
        with transaction.atomic():
            for model in (ToolCall, Pause):
                model.objects.filter(job__in=jobs).only("pk").delete()
            runs.only("pk").delete()

    has_runs = Exists(Run.objects.filter(conversation=OuterRef("pk")))
    # A run that still waits needs its old calls and files, however old they are.
    kept = Run.objects.filter(Q(status__in=Run.UNFINISHED) | unsettled, created_at__lt=cutoff)
    # So does a gateway script, or it would make its earlier calls again.
    open_jobs = ToolCall.objects.filter(finished_at=None, job__startswith="gateway.").values("job")
    outside_runs = ~Q(job__startswith=JOB_PREFIX) & ~Q(job__in=open_jobs)
    settled = ~Q(status=ToolCall.Status.UNKNOWN)
    for stale in (
        Conversation.objects.filter(~has_runs, updated_at__lt=cutoff),
        ToolCall.objects.filter(outside_runs, settled, created_at__lt=cutoff),
        Pause.objects.filter(outside_runs, expires_at__lt=cutoff),
        Artifact.objects.filter(created_at__lt=cutoff).exclude(
            scope__in=[run.scope for run in kept.only("conversation")]
        ),
    ):
        for rows in _batches(stale):
            rows.delete()


def _batches(rows: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """The caller deletes each batch, which brings up the next."""
    while ids := list(rows.order_by().values_list("pk", flat=True)[:BATCH]):
        yield rows.model.objects.filter(pk__in=ids)
