"""Outside callers' identities, their loans of tools, and the connections that tasks wait for."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.dispatch import receiver

from accounts.audit import SYSTEM, Actor, audit
from accounts.models import Member
from accounts.outside_callers import add_outside_caller, rename_outside_caller, set_loans
from approvals.argument_display import reveal_hidden_line
from approvals.models import Pause
from approvals.pauses import pause_opened
from connections.actions import connection_ready
from connections.models import Connection
from core.db.fields import storable
from runs.lifecycle import cancel_run
from runs.models import Run, Surface
from runs.receivers import run_waiting_on
from tools.resources.access import filter_by_name
from tools.resources.models import Resource
from triggers.a2a.models import OutsideCaller
from triggers.callers.keys import caller_digest
from triggers.kinds import Claims
from triggers.lifecycle.state import notify_creator
from triggers.models import Trigger
from triggers.review.dependencies import accepted_dependencies, without_switched_off
from workflows.definition import RESOURCE, resource_kind
from workflows.models import Version, WorkflowVersion

# The kinds of toolset that are objects with an owner. A pin is not a toolset, so is never lent.
LENT_KINDS = ("server", "resource")


def get_or_create_identity(trigger: Trigger, claims: Claims) -> Member:
    """The trigger must be locked, so that a caller's first two messages make only one."""
    name = reveal_hidden_line(str(claims.get("email") or claims["sub"])[:500])
    known = trigger.outside_callers.select_related("member__user")
    if caller := known.filter(digest=caller_digest(claims)).first():
        rename_outside_caller(caller.member, name)
        caller.save(update_fields=["last_call_at"])
    else:
        caller = trigger.outside_callers.create(
            member=add_outside_caller(trigger.creator, name),
            digest=caller_digest(claims),
            issuer=claims["iss"],
            subject=storable(claims["sub"])[:500],
        )
        audit(SYSTEM, "caller_admitted", trigger, **_audit_details(caller))
    set_loans(caller.member, _ids_to_lend(trigger))
    return caller.member


@transaction.atomic
def forget_caller(actor: Actor, caller: OutsideCaller) -> None:
    """Delete the caller and their data. `actor` must own the channel or be an admin."""
    # As a firing does, so that a message which arrives now finds all of them or nothing.
    Trigger.objects.select_for_update().filter(pk=caller.trigger_id).first()
    audit(actor, "caller_forgotten", caller.trigger, **_audit_details(caller))
    delete_identity(caller.member_id)


@transaction.atomic
def delete_identity(member_id: UUID) -> None:
    """Delete an outside caller with their connections, conversations, runs, files and memory."""
    outsider = Member.identities.filter(pk=member_id, sponsor__isnull=False).first()
    if outsider is None:
        return
    for run in Run.objects.unfinished().filter(run_as=outsider):
        cancel_run(run, "The caller was forgotten.")
    Connection.objects.filter(owner=outsider).delete()
    user = outsider.user
    outsider.delete()
    user.delete()


def _ids_to_lend(trigger: Trigger) -> set[UUID]:
    """The agents, workflows and skills that the owner accepted, and what those select."""
    versions = [
        dependency.version for dependency in without_switched_off(accepted_dependencies(trigger))
    ]
    selections = [version.selection for version in versions]
    chosen = [pk for each in selections for kind in LENT_KINDS for pk in each.ids(kind)]
    accepted = [key.partition(":")[2] for key in trigger.versions]
    return {*map(UUID, chosen + accepted), *_resources_named_by_steps(trigger, versions)}


def _resources_named_by_steps(trigger: Trigger, versions: list[Version]) -> list[UUID]:
    """A workflow selects no resources: each step names its own, which no input can change."""
    workflows = [each.parsed for each in versions if isinstance(each, WorkflowVersion)]
    return [
        resource.pk
        for workflow in workflows
        for step in workflow.calling_steps
        if (kind := resource_kind(step.calls))
        for resource in filter_by_name(
            list(Resource.objects.restrict(trigger.creator).filter(kind=kind)),
            str(step.arguments.get(RESOURCE)),
        )
    ]


def _audit_details(caller: OutsideCaller) -> dict[str, str]:
    return {"issuer": caller.issuer, "subject": caller.subject}


@receiver(connection_ready)
def remove_duplicate_connections(connection: Connection, **_: Any) -> None:
    """A caller has no picker, so a form that was sent twice must not leave them two."""
    if connection.owner and connection.owner.is_outside:
        Member.identities.select_for_update(no_key=True).filter(pk=connection.owner.pk).first()
        own = Connection.objects.filter(owner=connection.owner, server=connection.server_id)
        own.exclude(pk=connection.pk).delete()


@receiver(pause_opened)
def ask_owner_to_connect(pause: Pause, **_: Any) -> None:
    if pause.kind != Pause.Kind.CONNECTION:
        return
    runs = run_waiting_on(pause).filter(surface=Surface.A2A)
    for trigger in Trigger.objects.filter(firings__run__in=runs, owner=pause.member_id):
        server = pause.details["server"]
        notify_creator(trigger, f"A task waits for your connection to “{server}”, under Approvals.")
