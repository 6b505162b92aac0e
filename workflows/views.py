"""Guided runs and the editor's Test pane, with their form of inputs and connections."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from accounts.access import MemberRequest, access
from accounts.models import Level, Member
from agents.editor.tools_tab import connection_label
from approvals.cards import render_card
from approvals.models import Pause
from approvals.pauses import PauseAlreadySettled
from connections.models import Connection, Server
from connections.resolver import PickOne, Reconnect, Unavailable, Use
from runs.models import Run, Surface
from runs.receivers import run_waiting_on
from workflows.definition import BadInputs
from workflows.dry_runs import decide_write
from workflows.editor.report import require_no_faults
from workflows.editor.views import workflow_editor
from workflows.file_inputs import InputsForm
from workflows.models import Workflow, WorkflowRun, WorkflowVersion
from workflows.starting import (
    ConnectionNeed,
    ConnectionsNotReady,
    check_connections,
    published_version,
    start_workflow,
)
from workflows.validation import find_faults
from workflows.versions import version_to_test


@dataclass(frozen=True)
class ConnectionSelector:
    server: Server
    default: str  # what happens if the runner selects nothing
    options: list[tuple[str, str]]
    picked: str


class RunForm:
    def __init__(
        self,
        member: Member,
        version: WorkflowVersion,
        data: QueryDict | None = None,
        files: Any = None,
        earlier: Run | None = None,
    ) -> None:
        self.member, self.version = member, version
        self.inputs = InputsForm(version.parsed, data, files=files, prefix="input", earlier=earlier)
        if data is None and earlier:
            data = QueryDict(urlencode({f"connection-{k}": v for k, v in earlier.picks.items()}))
        unpicked = check_connections(member, version)
        self.selectors = [
            _build_selector(member, need, data or QueryDict()) for need in unpicked.needs
        ]
        self.picks = {str(each.server.pk): each.picked for each in self.selectors if each.picked}
        self.connection_check = (
            check_connections(member, version, self.picks) if self.picks else unpicked
        )

    @property
    def signature(self) -> str:
        """Equal for two forms that would look the same when empty."""
        rows = [(each.server.pk, each.default, each.options) for each in self.selectors]
        shown = (self.version.parsed.inputs, rows, self.connection_check.unavailable)
        return hashlib.sha256(repr(shown).encode()).hexdigest()

    def keep_only_typed(self) -> None:
        """Show what was typed as a new form would: with defaults elsewhere, and no errors."""
        form = self.inputs
        self.inputs = InputsForm(self.version.parsed, prefix=form.prefix)
        self.inputs.initial = {each.name: each.data for each in form if each.data}

    def start(self, surface: str, *, stops_before_writes: bool = False) -> Run | None:
        """None if the form must be shown again; it then says why."""
        if not self.inputs.is_valid():
            return None
        try:
            return start_workflow(
                self.member,
                self.version,
                self.inputs.values,
                files=self.inputs.uploads,
                surface=surface,
                picks=self.picks,
                stops_before_writes=stops_before_writes,
            )
        except BadInputs as error:
            self.inputs.add_error(None, str(error))
        except ConnectionsNotReady as error:
            self.connection_check = error.connection_check
        return None


def _build_selector(member: Member, need: ConnectionNeed, data: QueryDict) -> ConnectionSelector:
    usable = Connection.objects.restrict(member).filter(server=need.server)
    options = [
        (str(each.pk), connection_label(member, each))
        for each in usable.select_related("server", "owner__user")
    ]
    picked = data.get(f"connection-{need.server.pk}", "")
    return ConnectionSelector(need.server, _default_label(need), options, picked)


def _default_label(need: ConnectionNeed) -> str:
    match need.resolution:
        case Use(connection, "pin"):
            return f"Pinned: {connection}"
        case Use(connection):
            return f"Default: {connection}"
        case PickOne():
            return "Select a connection"
        case Reconnect(connection):
            return f"{connection} needs reconnecting"
        case Unavailable():
            return "The pinned connection is not available to you"
    return "No connection yet"


@never_cache
@require_http_methods(["GET", "POST"])
def run(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = access(Workflow, request.member, slug=slug)
    data = request.POST if request.method == "POST" else None
    form = RunForm(request.member, published_version(workflow), data, request.FILES)
    if started := form.start(Surface.WORKFLOW):
        return redirect("monitor:run", pk=started.pk)
    return render(request, "workflows/run.html", {"workflow": workflow, "form": form})


@never_cache
@require_http_methods(["GET", "POST"])
def run_again(request: MemberRequest, pk: UUID) -> HttpResponse:
    """The Run form, filled in as for one of the member's own runs."""
    link = get_object_or_404(WorkflowRun, run=pk, run__run_as=request.member)
    workflow = access(Workflow, request.member, pk=link.workflow_id)
    data = request.POST if request.method == "POST" else None
    form = RunForm(request.member, published_version(workflow), data, request.FILES, link.run)
    if started := form.start(Surface.WORKFLOW):
        return redirect("monitor:run", pk=started.pk)
    context = {"workflow": workflow, "form": form, "earlier": link.run}
    return render(request, "workflows/run.html", context)


@require_POST
def test_fields(request: MemberRequest, slug: str) -> HttpResponse:
    """The Test form for the draft as it is now. What was typed into it stays."""
    workflow = workflow_editor.get_managed(request, slug)
    faults = find_faults(workflow.parsed, workflow.bindings)
    if any(fault.place[0] == "inputs" for fault in faults):
        return HttpResponse(status=204)
    draft = WorkflowVersion(workflow=workflow, **workflow.definition())
    form = RunForm(request.member, draft, request.POST)
    if form.signature == request.POST.get("signature"):
        return HttpResponse(status=204)
    form.keep_only_typed()
    return render(request, "workflows/run_fields.html", {"form": form})


@require_POST
def test(request: MemberRequest, slug: str) -> HttpResponse:
    workflow = workflow_editor.get_managed(request, slug)
    require_no_faults(request.member, workflow)
    version = version_to_test(request.member, workflow)
    form = RunForm(request.member, version, request.POST, request.FILES)
    started = form.start(Surface.PREVIEW, stops_before_writes="writes" not in request.POST)
    return render(request, "workflows/tested.html", {"form": form, "run": started})


@require_POST
def decide_test_write(request: MemberRequest, pk: UUID) -> HttpResponse:
    member, sent = request.member, request.POST
    pause = get_object_or_404(Pause.objects.for_decider(member), pk=pk, kind=Pause.Kind.TEST)
    link = get_object_or_404(WorkflowRun, run__in=run_waiting_on(pause))
    workflow = access(Workflow, member, Level.MANAGE, pk=link.workflow_id)
    # The card then shows what another tab decided.
    with suppress(PauseAlreadySettled):
        keep_in = workflow if "keep" in sent else None
        choice, sample = sent.get("choice", ""), sent.get("sample", "")
        decide_write(member, pause, choice, sample, keep_in, for_rest="rest" in sent)
    return HttpResponse(render_card(pause, member))
