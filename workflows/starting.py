"""Starting a workflow. Guided runs, tests, the API and triggers all begin here."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from accounts.models import Level, Member
from core.errors import Refused
from runs.lifecycle import submit_run
from runs.models import VERIFIED, Run, Surface
from workflows.connection_check import ConnectionsNotReady, check_connections
from workflows.definition import validate_inputs
from workflows.models import Workflow, WorkflowRun, WorkflowVersion


def published_version(workflow: Workflow) -> WorkflowVersion:
    if workflow.published is None:
        raise Refused("This workflow has not been published yet.")
    workflow.published.workflow = workflow  # spares the connection check a query
    return workflow.published


@transaction.atomic
def start_workflow(
    member: Member,
    version: WorkflowVersion,
    inputs: Any,
    *,
    surface: str,
    attended: bool = True,
    picks: Mapping[str, str] | None = None,
    versions: Mapping[str, str] | None = None,
    verified: Mapping[str, Any] | None = None,
    started_by: str = "",
    **run_fields: Any,
) -> Run:
    """Queue a run of `version` as `member`. Raises `Refused`, `BadInputs` or `NotReady`.

    Only an attended start raises `NotReady`. An unattended run that lacks a connection is made,
    and fails before its first step.
    """
    level = Level.MANAGE if surface == Surface.PREVIEW or version.number is None else Level.RUN
    workflow = Workflow.objects.restrict(member, level).filter(pk=version.workflow_id).first()
    if workflow is None:
        raise Refused("This workflow is no longer available to you.")
    if not workflow.enabled:
        raise Refused("An admin has switched this workflow off.")
    inputs = validate_inputs(version.parsed, inputs)
    if attended and not (checked := check_connections(member, version, picks, versions)).is_ready:
        raise ConnectionsNotReady(checked)
    run = submit_run(
        Run(
            organization_id=workflow.organization_id,
            run_as=member,
            started_by=started_by or member.email,
            surface=surface,
            attended=attended,
            program="workflow",
            title=workflow.name,
            picks=dict(picks or {}),
            versions=None if versions is None else dict(versions),
            input=inputs if verified is None else inputs | {VERIFIED: dict(verified)},
            **run_fields,
        )
    )
    WorkflowRun.objects.create(run=run, workflow=workflow, version=version)
    return run
