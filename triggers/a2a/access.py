"""Who may call a channel, and which tasks and files are theirs."""

from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest

from runs.files import written_files
from runs.models import Run
from tools.models import Artifact
from triggers.callers.admission import Caller, HttpRefusal, admit, find_trigger
from triggers.kinds import lends_accounts


def admit_caller(request: HttpRequest, organization: str, slug: str) -> Caller:
    caller = admit(request, find_trigger(organization, slug, "a2a"))
    if not (caller.claims or lends_accounts(caller.trigger)):
        raise HttpRefusal(
            401, "This agent needs a verified identity.", {"WWW-Authenticate": "Bearer"}
        )
    return caller


def own_tasks(caller: Caller) -> QuerySet[Run]:
    """The caller's runs. With end-user connections on, those that ran as the owner are hidden."""
    runs = caller.runs().filter(run_as__sponsor__isnull=lends_accounts(caller.trigger))
    return runs.filter(a2a__isnull=False).select_related("a2a", "run_as")


def find_task(caller: Caller, task_id: str | UUID) -> Run | None:
    try:
        return own_tasks(caller).filter(pk=UUID(str(task_id))).first()
    except ValueError:
        return None


def find_file(caller: Caller, pk: UUID) -> Artifact | None:
    job = Artifact.objects.filter(pk=pk).values_list("call__job", flat=True).first() or ""
    run = find_task(caller, job.partition(".")[2])
    return written_files(run).filter(pk=pk).first() if run else None
