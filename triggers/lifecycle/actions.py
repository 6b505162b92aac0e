"""Creating, changing, switching and deleting triggers.

Callers have checked Manage. What only the creator may do is checked here.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q

from accounts.audit import Actor, audit
from accounts.models import AuditEntry, Member
from connections.resolver import PickOne, Unavailable
from core.errors import Refused
from core.secrets import seal
from triggers.callers.keys import ban_secrets, revoke_key
from triggers.email.models import Mailbox
from triggers.firing.inputs import describe_lost_inputs
from triggers.kinds import KINDS, kind_of
from triggers.lifecycle.state import (
    CREATOR_LEFT,
    clear_failure,
    dismiss_notice,
    lock_trigger,
    notify_creator,
    reason_to_stop,
    require_on,
    set_state,
    stop_trigger,
)
from triggers.models import IdentityProvider, Trigger
from triggers.review.accepted_versions import accept, dependencies_to_accept
from triggers.review.dependencies import (
    accepted_dependencies,
    choose_connections,
    require_models,
    server_uses,
    version_ids,
)
from triggers.review.unsafe_inputs import find_unsafe_inputs
from workflows.dependencies import Dependency
from workflows.models import Target

State = Trigger.State


def new_trigger(creator: Member, kind: str, target: Target, **fields: Any) -> Trigger:
    """An unsaved trigger, for its settings form. Raises `Refused` if `creator` may not make it."""
    behaviour, target_kind = KINDS[kind], str(target._meta.model_name)
    if target_kind not in behaviour.targets:
        raise Refused(f"A trigger of the kind “{behaviour.label}” cannot start this {target_kind}.")
    # A workspace file may hold a trigger whose creator has left. It cannot be switched on.
    if creator.is_active and not target.allows(creator):
        raise Refused(f"{creator.email} may not run “{target}”.")
    if behaviour.is_channel and target.owner_id != creator.pk:
        raise Refused("Only the agent’s owner can open this channel, since it runs as them.")
    fields = {"name": behaviour.label, target_kind: target} | fields
    return Trigger(organization=creator.organization, owner=creator, kind=kind, **fields)


@transaction.atomic
def create_trigger(
    actor: Actor, trigger: Trigger, secrets: Mapping[str, str] | None = None
) -> Trigger:
    """Save a new trigger, switched off."""
    trigger.sealed_secrets = _sealed(secrets or {})
    trigger.save(force_insert=True)
    recipients = {"deliver_to": trigger.deliver_to} if trigger.deliver_to else {}
    audit(actor, "created", trigger, kind=trigger.kind, starts=trigger.target.key, **recipients)
    kind_of(trigger).changed(trigger)
    return trigger


@transaction.atomic
def change_trigger(
    actor: Actor,
    trigger: Trigger,
    *,
    name: str,
    settings: dict[str, Any],
    secrets: Mapping[str, str],
    identity_provider: IdentityProvider | None,
    send_links_to: list[str] | None = None,
    deliver_to: dict[str, list[str]] | None = None,
) -> None:
    """A secret that is not in `secrets` stays, and an empty one is removed."""
    lock_trigger(trigger)
    _require_creator(actor, trigger)
    wanted: dict[str, Any] = {
        "name": name,
        "settings": settings,
        "identity_provider": identity_provider,
    }
    if send_links_to is not None:
        wanted["send_links_to"] = send_links_to
    if deliver_to is not None:
        wanted["deliver_to"] = deliver_to
    merged = {field: value for field, value in (trigger.secrets() | dict(secrets)).items() if value}
    if merged != trigger.secrets():
        wanted["sealed_secrets"] = _sealed(merged)
    if not (changed := trigger.save_changes(wanted)):
        return
    recipients = {"deliver_to": deliver_to} if "deliver_to" in changed else {}
    audit(actor, "changed", trigger, fields=changed, **recipients)
    if recipients:
        clear_failure(trigger, Trigger.Failure.DELIVERY)
    kind_of(trigger).changed(trigger)
    if trigger.state in (State.ON, State.PAUSED):
        try:
            _check_can_be_on(trigger, accepted_dependencies(trigger), trigger.accepted_findings)
        except Refused as refusal:
            set_state(actor, trigger, State.OFF, "switched_off", str(refusal))


@transaction.atomic
def accept_published(
    actor: Actor,
    trigger: Trigger,
    *,
    picks: Mapping[str, str] | None = None,
    findings: Collection[str] = (),
    seen: Mapping[str, str] | None = None,
) -> None:
    """Agree to the published versions, to `picks`, and to the findings with these ids.

    `seen` holds the versions that the person was shown, which must still be the published ones.
    """
    lock_trigger(trigger)
    _require_creator(actor, trigger)
    if reason := reason_to_stop(trigger):
        raise Refused(reason)
    dependencies = dependencies_to_accept(actor, trigger)
    if not dependencies:
        raise Refused(f"Publish “{trigger.target}” first.")
    if seen is not None and seen != version_ids(dependencies):
        raise Refused("A new version was published meanwhile. Review it first.")
    if lost := describe_lost_inputs(trigger, dependencies[0].version):
        raise Refused(lost)
    found = _check_can_be_on(trigger, dependencies, {*findings, *trigger.accepted_findings})
    accept(actor, trigger, dependencies, _resolve_picks(trigger, dependencies, picks or {}), found)
    if isinstance(actor, Member):
        dismiss_notice(trigger)


@transaction.atomic
def switch_on(actor: Actor, trigger: Trigger, **agreed: Any) -> None:
    """Accept the published versions, with the options of `accept_published`, and switch it on."""
    accept_published(actor, trigger, **agreed)
    if trigger.state != State.ON:
        set_state(actor, trigger, State.ON, "switched_on")


@transaction.atomic
def pause(actor: Actor, trigger: Trigger) -> None:
    lock_trigger(trigger)
    if trigger.state == State.ON:
        set_state(actor, trigger, State.PAUSED, "paused")


@transaction.atomic
def resume(actor: Actor, trigger: Trigger) -> None:
    """Switch a paused trigger on again, with what its creator last accepted."""
    lock_trigger(trigger)
    if trigger.state != State.PAUSED:
        return require_on(trigger)
    if not trigger.versions:
        raise Refused(f"Only {trigger.creator.email} can switch it on, since it runs as them.")
    if reason := reason_to_stop(trigger):
        raise Refused(reason)
    set_state(actor, trigger, State.ON, "resumed")


@transaction.atomic
def set_enabled(admin: Actor, trigger: Trigger, enabled: bool) -> None:
    lock_trigger(trigger)
    if trigger.enabled != enabled:
        trigger.enabled = enabled
        trigger.save(update_fields=["enabled"])
        audit(admin, "allowed" if enabled else "switched_off", trigger)
        kind_of(trigger).changed(trigger)


@transaction.atomic
def hand_over_trigger(
    actor: Actor, trigger: Trigger, new_creator: Member, why: str = "It was handed over"
) -> None:
    """Pause it and forget all that its former creator agreed to, knew or handed out."""
    lock_trigger(trigger)
    trigger.owner = new_creator
    trigger.versions, trigger.picks, trigger.accepted_findings, trigger.notice = {}, {}, [], ""
    trigger.send_links_to, trigger.deliver_to, trigger.failures = [], {}, {}
    trigger.deliveries.filter(run=None).delete()
    trigger.save()
    revoke_secrets(trigger)
    reason = f"{why}, and its key and secrets were revoked."
    set_state(actor, trigger, State.PAUSED, "paused", reason)


def revoke_secrets(trigger: Trigger) -> None:
    """End its key and secrets, and what its callers could read. The caller has locked it."""
    trigger.key_hash, trigger.key_issued_at, trigger.sealed_secrets = "", None, ""
    trigger.save()
    trigger.firings.update(caller="", delivery="")
    trigger.threads.all().delete()


@transaction.atomic
def delete_trigger(actor: Actor, trigger: Trigger) -> None:
    audit(actor, "deleted", trigger)
    trigger.delete()


def _require_creator(actor: Actor, trigger: Trigger) -> None:
    if isinstance(actor, Member) and actor.pk != trigger.owner_id:
        raise Refused(f"Only {trigger.creator.email} can change this, since it runs as them.")


def _sealed(secrets: Mapping[str, str]) -> str:
    return seal(json.dumps(secrets)) if secrets else ""


def _check_can_be_on(
    trigger: Trigger, dependencies: list[Dependency], accepted: Collection[str]
) -> set[str]:
    """Refuse a missing secret, bad settings or an unaccepted finding. Returns findings' ids."""
    kind, stored = kind_of(trigger), trigger.secrets()
    for name, secret in kind.secrets.items():
        if secret.required and name not in stored:
            raise Refused(f"“{secret.label}” is not set.")
    kind.check(trigger)
    require_models(trigger, dependencies)
    findings = find_unsafe_inputs(trigger, dependencies)
    for finding in findings:
        if finding.id not in accepted:
            raise Refused(f"{finding} Constrain it, escape it or accept it first.")
    return {finding.id for finding in findings}


def _resolve_picks(
    trigger: Trigger, dependencies: list[Dependency], chosen: Mapping[str, str]
) -> dict[str, str]:
    """Connection ids by server: `chosen`, else an earlier pick that works, else the default."""
    uses = list(server_uses(trigger, dependencies))
    lost = {
        str(use.server.pk)
        for use in uses
        if not use.pin and isinstance(use.resolve(trigger, trigger.picks), Unavailable)
    }
    kept = {server: pick for server, pick in trigger.picks.items() if server not in lost}
    picks = choose_connections(trigger, dependencies, kept | dict(chosen))
    for use in uses:
        answer = use.resolve(trigger, picks)
        if isinstance(answer, Unavailable) and not use.pin and str(use.server.pk) in chosen:
            raise Refused(answer.message)
        if isinstance(answer, PickOne):
            raise Refused(f"Several connections fit “{use.server}”. Choose one.")
    return picks


def stop_triggers_of(actor: Actor, member: Member, **_: Any) -> None:
    """Stop those that run as `member`, and end each key, secret and address that they knew."""
    for trigger in Trigger.objects.filter(owner=member).order_by("pk"):
        lock_trigger(trigger)
        if trigger.key_hash or trigger.sealed_secrets:
            audit(actor, "key_revoked", trigger, member=member.email)
        revoke_key(trigger)
        ban_secrets(trigger)
        revoke_secrets(trigger)
        # `changed` replaces an address that is made for nobody.
        Mailbox.objects.filter(trigger=trigger).update(made_for=None)
        if trigger.state in (State.ON, State.PAUSED):
            stop_trigger(trigger, CREATOR_LEFT)
        else:
            kind_of(trigger).changed(trigger)
    for trigger in with_key_made_by(member):
        lock_trigger(trigger)
        revoke_key(trigger)
        audit(actor, "key_revoked", trigger, member=member.email)
        kind_of(trigger).changed(trigger)
        notify_creator(trigger, f"{member.email} made its key and has left. Make a new key.")


def with_key_made_by(member: Member) -> list[Trigger]:
    """Colleagues' triggers whose present key was shown to `member`, as one of their managers."""
    issued = AuditEntry.objects.filter(
        organization=member.organization_id,
        action__in=["trigger.key_issued", "trigger.key_rotated"],
    )
    last_maker = dict(issued.order_by("id").values_list("target_id", "actor"))
    ids = [pk for pk, maker in last_maker.items() if maker == member.email]
    return list(Trigger.objects.filter(pk__in=ids).exclude(Q(owner=member) | Q(key_hash="")))
