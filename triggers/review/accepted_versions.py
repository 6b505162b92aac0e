"""A trigger lends its creator's accounts, so it runs only the versions that they accepted."""

from collections.abc import Collection, Mapping

from django.db import transaction

from accounts.audit import SYSTEM, Actor, audit
from accounts.models import Member
from triggers.lifecycle.state import lock_trigger, notify_creator, stop_if_inputs_lost
from triggers.models import Trigger
from triggers.review.dependencies import (
    choose_connections,
    own_dependencies,
    published_dependencies,
    version_ids,
)
from triggers.review.unsafe_inputs import find_unsafe_inputs
from workflows.dependencies import Dependency


def accept(
    actor: Actor,
    trigger: Trigger,
    dependencies: list[Dependency],
    picks: Mapping[str, str],
    findings: Collection[str],
) -> None:
    """Store what the trigger runs with from now on. The caller has locked it."""
    agreed = {
        "versions": version_ids(dependencies),
        "picks": choose_connections(trigger, dependencies, picks, own_only=True),
        "accepted_findings": sorted(findings),
    }
    if changed := trigger.save_changes(agreed):
        audit(actor, "accepted", trigger, **{name: agreed[name] for name in changed})


def dependencies_to_accept(actor: Actor, trigger: Trigger) -> list[Dependency]:
    """The published ones, except that applying a file again accepts no colleague's version."""
    if isinstance(actor, Member) or trigger.target.key not in trigger.versions:
        return published_dependencies(trigger)
    return own_dependencies(trigger)


def handle_new_version(key: str, author: Member | None, notice: str) -> None:
    """Accept it for the author's triggers that run `key`. Send `notice` about the others."""
    # The operator's versions are accepted once the whole file is applied, or at the next firing.
    if author is None:
        return
    for trigger in Trigger.objects.filter(organization=author.organization_id):
        if key not in trigger.versions:
            continue
        if author.pk == trigger.owner_id:
            accept_own_versions(trigger)
        else:
            notify_creator(trigger, notice)


def accept_own_versions(trigger: Trigger) -> None:
    """Accept newer versions by its creator or the operator, unless they add an unsafe input."""
    if not _newer_own_dependencies(trigger):
        return
    with transaction.atomic():
        lock_trigger(trigger)
        if not (dependencies := _newer_own_dependencies(trigger)):
            return
        unsafe = {each.id for each in find_unsafe_inputs(trigger, dependencies)}
        if unsafe.issubset(trigger.accepted_findings):
            accept(SYSTEM, trigger, dependencies, trigger.picks, unsafe)
            stop_if_inputs_lost(trigger)
        else:
            notice = "A new version uses callers’ input unsafely, so it waits for your review."
            notify_creator(trigger, notice)


def _newer_own_dependencies(trigger: Trigger) -> list[Dependency]:
    dependencies = own_dependencies(trigger) if trigger.versions else []
    return [] if version_ids(dependencies) == trigger.versions else dependencies
