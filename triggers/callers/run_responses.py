import json
import re
from typing import Any
from uuid import UUID

from django.http import FileResponse, HttpRequest, HttpResponse, JsonResponse

from approvals.public_links import redact_link_tokens_in_json
from runs.files import describe_file, written_files
from runs.models import Run
from runs.sources import describe_sources
from tools.embedded.views import as_download
from triggers.callers.admission import Caller, HttpRefusal
from triggers.callers.deferred_responses import Chunk, defer_response

DEFAULT_WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 120
NO_SUCH_RUN = "There is no such run for this key."


def describe_run(caller: Caller, run: Run) -> dict[str, Any]:
    """The run as JSON. It says what the run waits for, but gives no way to decide it."""
    waits = run.pauses().pending() if run.status == Run.Status.WAITING else []
    # Not while it works, when a stream asks for this with each word.
    is_at_rest = run.is_finished or run.status == Run.Status.WAITING
    trigger = caller.trigger
    files = [
        describe_file(each, trigger.public_url(f"{trigger.kind}:file", run.pk, each.pk))
        for each in (written_files(run) if is_at_rest else ())
    ]
    return redact_link_tokens_in_json(
        {
            "id": str(run.pk),
            "status": run.status,
            "run_as": run.run_as.email,
            "conversation": str(run.conversation_id) if run.conversation_id else None,
            "output": run.output,
            "error": run.error or None,
            "waiting_for": [{"kind": each.kind, "id": str(each.pk)} for each in waits],
            "files": files,
            "sources": describe_sources([run])[run.pk],
            "warnings": run.warnings if is_at_rest else [],
        }
    )


def seconds_to_wait(request: HttpRequest) -> int:
    """From `?wait=` or `Prefer: wait=`."""
    preferred = re.search(r"\bwait\s*=\s*(\d+)", request.headers.get("Prefer", ""))
    asked = request.GET.get("wait", preferred[1] if preferred else "0").strip().lower()
    if asked in ("", "true", "false"):
        return 0 if asked == "false" else DEFAULT_WAIT_SECONDS
    if not re.fullmatch(r"[0-9]{1,9}", asked):
        raise HttpRefusal(400, "“wait” must be a whole number of seconds.")
    return min(int(asked), MAX_WAIT_SECONDS)


def find_callers_run(caller: Caller, run_id: UUID) -> Run:
    if run := caller.runs().select_related("run_as__user").filter(pk=run_id).first():
        return run
    raise HttpRefusal(404, NO_SUCH_RUN)


def file_response(caller: Caller, run_id: UUID, file_id: UUID) -> FileResponse:
    file = written_files(find_callers_run(caller, run_id)).filter(pk=file_id).first()
    if file is None or caller.trigger.settings.get("hide_results"):
        raise HttpRefusal(404, "There is no such file for this key.")
    return as_download(file.file.open("rb"), file.name, file.media_type)


def run_response(request: HttpRequest, caller: Caller, run: Run, seconds: int) -> HttpResponse:
    """Respond with the run once it has ended or waits for a person, or else after `seconds`."""
    unfinished = 202 if request.method == "POST" else 200

    def read_chunk(is_late: bool) -> Chunk:
        try:
            now = find_callers_run(caller, run.pk)
        except HttpRefusal:
            return Chunk(json.dumps({"detail": NO_SUCH_RUN}).encode(), True, 404)
        needs_person = now.status == Run.Status.WAITING and now.pauses().pending().exists()
        if not (is_late or now.is_finished or needs_person):
            return Chunk()
        return Chunk(
            json.dumps(describe_run(caller, now)).encode(),
            True,
            200 if now.is_finished else unfinished,
        )

    if not seconds:
        return JsonResponse(describe_run(caller, run), status=unfinished)
    return defer_response(request, run.scope, read_chunk, seconds, "application/json")
