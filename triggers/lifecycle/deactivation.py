from django.db.models import Q

from accounts.audit import Actor, audit
from accounts.models import AuditEntry, Member
from triggers.callers.keys import ban_secrets, revoke_key
from triggers.email.models import Mailbox
from triggers.kinds import kind_of
from triggers.lifecycle.actions import revoke_secrets
from triggers.lifecycle.notices import notify_creator
from triggers.lifecycle.state import CREATOR_LEFT, lock_trigger, stop_trigger
from triggers.models import Trigger

State = Trigger.State


def stop_triggers_of(actor: Actor, member: Member) -> None:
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
