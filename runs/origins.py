"""Telling the approvals inbox which run a pause belongs to."""

from collections.abc import Sequence

from django.urls import reverse

from accounts.models import Member
from approvals.models import Pause
from approvals.origins import Origin
from runs.models import Run


def describe_runs(pauses: Sequence[Pause], viewer: Member) -> dict[str, Origin]:
    runs = Run.objects.filter(pk__in={pause.job.partition(".")[2] for pause in pauses})
    return {
        run.job: Origin(f"{run.title} · {run.get_surface_display()}", _page(run, viewer))
        for run in runs.only("title", "surface", "run_as", "conversation")
    }


def _page(run: Run, viewer: Member) -> str:
    # An approver sees the call, but not the conversation around it.
    if run.run_as_id != viewer.pk:
        return ""
    if run.conversation_id:
        return reverse("chat:conversation", args=[run.conversation_id])
    return reverse("monitor:run", args=[run.pk])
