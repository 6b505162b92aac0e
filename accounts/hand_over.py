"""Giving what a leaver owned to someone else."""

from django.db import transaction
from django.dispatch import Signal

from accounts.audit import Actor, audit
from accounts.members import require_admin
from accounts.models import Member, Shareable
from accounts.models.shareable import shareable_kinds
from core.errors import Refused

# Sent inside the transaction, by the object's class, with `actor`, `target` and `former_owner`.
# Whatever runs as the owner must stop here: the new one has not agreed to lend their accounts.
handed_over = Signal()


def models_to_hand_over() -> list[type[Shareable]]:
    return [model for model in shareable_kinds().values() if model.CAN_CHANGE_OWNER]


def transferable_objects(member: Member) -> list[Shareable]:
    return [each for model in models_to_hand_over() for each in model.objects.filter(owner=member)]


@transaction.atomic
def hand_over(actor: Actor, target: Shareable, new_owner: Member) -> None:
    """Give `target` a new owner. Refused while the old one is active, so no admin can seize it."""
    require_admin(actor, target.organization)
    if not target.CAN_CHANGE_OWNER:
        raise Refused("A connection is one person’s account, and cannot be handed over.")
    if not target.organization.members.active().filter(pk=new_owner.pk).exists():
        raise Refused("The new owner must be an active member of the organization.")
    target = type(target).objects.select_for_update(no_key=True).get(pk=target.pk)
    former_owner = target.owner
    if former_owner == new_owner:
        return  # a channel has followed its agent already
    if former_owner is None or former_owner.is_active:
        raise Refused(f"“{target}” can be handed over only once its owner is deactivated.")
    target.owner = new_owner
    target.save(update_fields=["owner"])
    audit(actor, "handed_over", target, former_owner=former_owner.email, owner=new_owner.email)
    handed_over.send(type(target), actor=actor, target=target, former_owner=former_owner)
