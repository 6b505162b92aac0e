from typing import Any

from accounts.models import AuditEntry, Member, Organization
from core.db.fields import storable

# Who acts: a member, or the label of someone who is not one.
Actor = Member | str

OPERATOR = "operator"
SYSTEM = "system"


def audit(actor: Actor, verb: str, target: Any, **details: Any) -> None:
    """Record, say, `agent.published`. Call it in the change's transaction, and with no secret."""
    AuditEntry.objects.create(
        organization_id=target.pk if isinstance(target, Organization) else target.organization_id,
        actor=actor.email if isinstance(actor, Member) else storable(actor)[:254],
        action=f"{target._meta.verbose_name}.{verb}".replace(" ", "_"),
        target_id=str(target.pk),
        target=storable(str(target))[:254],
        details=details,
    )
