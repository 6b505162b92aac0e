"""Starting a workflow, from any surface, and first checking each connection that it can reach."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction

from accounts.models import Level, Member
from connections.models import Server
from connections.resolver import Resolution, Use
from core.errors import Refused
from core.web.uploads import File
from runs.lifecycle import submit_run
from runs.models import VERIFIED, Run, Surface
from tools.artifacts import storing_ahead
from tools.catalog import PROVIDERS, Toolset
from tools.selection import Selection
from workflows.dependencies import Dependency, load_runnable, version_chooser, walk
from workflows.file_inputs import storing_inputs
from workflows.models import Workflow, WorkflowRun, WorkflowVersion

ASK_THE_OWNER = "Ask the workflow owner to share them, or select your own before running."


@dataclass(frozen=True)
class ConnectionNeed:
    server: Server
    resolution: Resolution

    @property
    def is_met(self) -> bool:
        return isinstance(self.resolution, Use)


@dataclass(frozen=True)
class ConnectionCheck:
    needs: tuple[ConnectionNeed, ...]  # one for each server that needs a connection
    unavailable: tuple[str, ...]  # tools that steps name and the member cannot use

    @property
    def missing(self) -> list[Server]:
        return [need.server for need in self.needs if not need.is_met]

    @property
    def is_ready(self) -> bool:
        return not (self.missing or self.unavailable)

    @property
    def message(self) -> str:
        sentences = []
        if self.missing:
            names = ", ".join(server.name for server in self.missing)
            sentences.append(f"Missing connections: {names}. {ASK_THE_OWNER}")
        if self.unavailable:
            names = ", ".join(self.unavailable)
            sentences.append(f"This workflow uses tools that are not available to you: {names}.")
        return " ".join(sentences)


class ConnectionsNotReady(Refused):
    def __init__(self, checked: ConnectionCheck) -> None:
        super().__init__(checked.message)
        self.connection_check = checked


def check_connections(
    member: Member,
    version: WorkflowVersion,
    picks: Mapping[str, str] | None = None,
    versions: Mapping[str, str] | None = None,
) -> ConnectionCheck:
    """Check the workflow and all that is nested in it. `picks` and `versions` are as on a `Run`."""
    needs: dict[Server, ConnectionNeed] = {}
    unavailable: list[str] = []
    root, is_trigger = Dependency(version.workflow, version), versions is not None
    for dependency in walk(root, partial(load_runnable, member), version_chooser(versions)):
        toolsets = list(chosen_toolsets(member, dependency.version.selection))
        if isinstance(dependency.version, WorkflowVersion):
            offered = {(tool.name, each.key) for each in toolsets for tool in each.tools}
            bound = dependency.version.bindings.items()
            unavailable += [name for name, key in bound if (name, key) not in offered]
        for server in (each.server for each in toolsets if each.server):
            pick = (picks or {}).get(str(server.pk))
            if is_trigger and dependency.pin(server):
                pick = None  # as in the run, only a person's pick overrides a pin
            answer = dependency.resolve(member, server, pick, own_only=is_trigger)
            has_problem = server in needs and not needs[server].is_met
            if not has_problem and answer != Use(None, "keyless"):
                needs[server] = ConnectionNeed(server, answer)
    by_name = sorted(needs.values(), key=lambda need: need.server.name)
    return ConnectionCheck(tuple(by_name), tuple(dict.fromkeys(unavailable)))


def chosen_toolsets(member: Member, selection: Selection) -> Iterator[Toolset]:
    for kind, provider in PROVIDERS.items():
        if ids := selection.ids(kind):
            yield from (e for e in provider.toolsets(member, ids) if e.key in selection.choices)


def published_version(workflow: Workflow) -> WorkflowVersion:
    if workflow.published is None:
        raise Refused("This workflow has not been published yet.")
    workflow.published.workflow = workflow  # spares the connection check a query
    return workflow.published


def require_runnable(member: Member, version: WorkflowVersion, surface: str) -> Workflow:
    """The version's workflow, as it is now. Raises `Refused`."""
    level = Level.MANAGE if surface == Surface.PREVIEW or version.number is None else Level.RUN
    workflow = Workflow.objects.restrict(member, level).filter(pk=version.workflow_id).first()
    if workflow is None:
        raise Refused("This workflow is no longer available to you.")
    if not workflow.enabled:
        raise Refused("An admin has switched this workflow off.")
    return workflow


def start_workflow(
    member: Member,
    version: WorkflowVersion,
    inputs: Any,
    *,
    surface: str,
    files: Sequence[File] = (),
    attended: bool = True,
    picks: Mapping[str, str] | None = None,
    versions: Mapping[str, str] | None = None,
    verified: Mapping[str, Any] | None = None,
    started_by: str = "",
    stops_before_writes: bool = False,
    samples: Mapping[str, Any] | None = None,
    **run_fields: Any,
) -> Run:
    """Queue a run of `version` as `member`. Raises `Refused`, such as `BadInputs`.

    Each of `files` is for the input that its `field` names.
    Only an attended start raises `ConnectionsNotReady`. An unattended run that lacks a connection
    is made, and fails before its first step.
    """
    with storing_ahead(files) as stored, transaction.atomic():
        workflow = require_runnable(member, version, surface)
        run = Run(
            organization_id=workflow.organization_id,
            run_as=member,
            started_by=started_by or member.email,
            surface=surface,
            attended=attended,
            program="workflow",
            title=workflow.name,
            picks=dict(picks or {}),
            versions=None if versions is None else dict(versions),
            **run_fields,
        )
        with storing_inputs(version.parsed, inputs, stored, member, run.scope) as inputs:
            checked = check_connections(member, version, picks, versions) if attended else None
            if checked and not checked.is_ready:
                raise ConnectionsNotReady(checked)
            run.input = inputs if verified is None else inputs | {VERIFIED: dict(verified)}
            run = submit_run(run)
        WorkflowRun.objects.create(
            run=run,
            workflow=workflow,
            version=version,
            stops_before_writes=stops_before_writes,
            samples=samples,
        )
        return run
