"""A workflow's life: draft, published versions, copies, deletion. Callers have checked Manage."""

from collections.abc import Mapping

from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member
from agents import publishing
from agents.gallery.owners import require_same_person
from runs.lifecycle import cancel_run
from runs.models import Run, RunQuerySet
from tools.catalog import PROVIDERS
from workflows.definition import BadDefinition, Definition
from workflows.models import Workflow, WorkflowVersion
from workflows.validation import faults_of


def bind(member: Member, definition: Definition, before: Mapping[str, str]) -> dict[str, str]:
    """A builder adds only tools that they may use. A colleague's stay as they were bound."""
    bindings = {}
    for name in definition.tool_names:
        prefix, _, own_name = name.partition("_")
        found = (provider.find(member, prefix, own_name) for provider in PROVIDERS.values())
        if tool := next(filter(None, found), None):
            bindings[name] = tool.toolset_key
        elif name in before:
            bindings[name] = before[name]
    return bindings


@transaction.atomic
def create_workflow(actor: Actor, workflow: Workflow) -> Workflow:
    workflow.save()
    audit(actor, "created", workflow)
    return workflow


@transaction.atomic
def publish_workflow(actor: Actor, workflow: Workflow) -> WorkflowVersion:
    _require_sound_draft(workflow)
    return publishing.publish(actor, workflow)


def restore_workflow(actor: Actor, version: WorkflowVersion) -> WorkflowVersion:
    return publishing.restore(actor, version.workflow, version)


@transaction.atomic
def version_to_test(member: Member, workflow: Workflow) -> WorkflowVersion:
    _require_sound_draft(workflow)
    return publishing.fix_draft(member, workflow)


@transaction.atomic
def duplicate_workflow(member: Member, workflow: Workflow, name: str, owner: Member) -> Workflow:
    """`owner` is the same person as `member`. In another organization, tools are matched by
    name and pins are left behind."""
    require_same_person(member, owner)
    copy = Workflow(
        organization=owner.organization,
        owner=owner,
        name=name,
        description=workflow.description,
        **workflow.definition(),
    )
    if owner.organization_id != workflow.organization_id:
        copy.bindings, copy.pins = bind(owner, workflow.parsed, {}), {}
    audit(member, "duplicated", workflow, into=owner.organization.slug)
    return create_workflow(owner, copy)


@transaction.atomic
def delete_workflow(actor: Actor, workflow: Workflow) -> None:
    publishing.lock_for_deletion(workflow)
    for run in runs_of(workflow).unfinished():
        cancel_run(run, "The workflow was deleted.")
    audit(actor, "deleted", workflow)
    workflow.delete()


def what_changed(before: WorkflowVersion | None, after: WorkflowVersion) -> str:
    return publishing.what_changed(_parts(before) if before else None, _parts(after))


def _parts(version: WorkflowVersion) -> dict[str, object]:
    return version.parsed.model_dump() | {"tools": version.bindings, "pins": version.pins}


def runs_of(workflow: Workflow) -> RunQuerySet:
    return Run.objects.filter(of_workflow__workflow=workflow)


def _require_sound_draft(workflow: Workflow) -> None:
    publishing.lock_draft(workflow)
    if faults := faults_of(workflow.parsed, workflow.bindings):
        raise BadDefinition(faults[0])
