from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.dispatch import Signal
from guardian.shortcuts import assign_perm

from accounts.audit import Actor, audit
from accounts.models import Level, Member, Organization, Shareable, Team
from core.errors import Refused

Audience = Member | Team | Organization

# Sent inside the transaction, by the object's class, with `target`.
share_changed = Signal()


@dataclass(frozen=True)
class Share:
    audience: Audience
    level: Level


def shares_of(target: Shareable) -> list[Share]:
    levels = {target.codename(level): level for level in Level}
    user_grants, group_grants = (
        model.objects.filter(content_object=target) for model in target.grant_models()
    )
    of_user = dict(user_grants.values_list("user", "permission__codename"))
    of_group = dict(group_grants.values_list("group", "permission__codename"))
    organization = target.organization
    groups: list[Team | Organization] = [organization, *organization.teams.order_by("name")]
    groups = [each for each in groups if each.group_id in of_group]
    members = organization.members.filter(user__in=of_user).by_email()
    return [
        *(Share(each, levels[of_group[each.group_id]]) for each in groups),
        *(Share(each, levels[of_user[each.user_id]]) for each in members),
    ]


@transaction.atomic
def share(actor: Actor, target: Shareable, audience: Audience, level: Level) -> None:
    """Give `audience` exactly `level`. A member needs Manage for that, admin or not."""
    require_right_to_share(actor, target, audience)
    grants = _grants(target, audience)
    if grants.filter(permission__codename=target.codename(level)).exists():
        return
    grants.delete()
    holder = audience.user if isinstance(audience, Member) else audience.group
    assign_perm(target.codename(level), holder, target)
    audit(actor, "shared", target, audience=audience_label(audience), level=str(level))
    share_changed.send(type(target), target=target)


@transaction.atomic
def unshare(actor: Actor, target: Shareable, audience: Audience) -> None:
    """Those who manage the object may revoke a share, and so may its organization's admins."""
    require_right_to_unshare(actor, target)
    removed, _ = _grants(target, audience).delete()
    if removed:
        audit(actor, "unshared", target, audience=audience_label(audience))
        share_changed.send(type(target), target=target)


def require_right_to_share(actor: Actor, target: Shareable, audience: Audience) -> None:
    require_manage(actor, target, "Sharing needs Manage.")
    home = audience.pk if isinstance(audience, Organization) else audience.organization_id
    if home != target.organization_id:
        raise Refused("Nothing can be shared outside its organization.")


def require_right_to_unshare(actor: Actor, target: Shareable) -> None:
    if not is_admin_or_manager(actor, target):
        raise Refused("Unsharing needs Manage.")


def require_manage(actor: Actor, target: Shareable, refusal: str) -> None:
    if isinstance(actor, Member) and not target.allows(actor, Level.MANAGE):
        raise Refused(refusal)


def is_admin_or_manager(actor: Actor, target: Shareable) -> bool:
    """The operator and the system count as admins."""
    if not isinstance(actor, Member):
        return True
    return is_admin_over(actor, target) or target.allows(actor, Level.MANAGE)


def is_admin_over(member: Member, target: Shareable) -> bool:
    return member.is_admin and member.organization_id == target.organization_id


def is_shared_with(target: Shareable, audience: Audience) -> bool:
    """Whether exactly this audience holds a share, at either level."""
    return _grants(target, audience).exists()


def _grants(target: Shareable, audience: Audience) -> Any:
    user_grants, group_grants = target.grant_models()
    if isinstance(audience, Member):
        return user_grants.objects.filter(content_object=target, user=audience.user_id)
    return group_grants.objects.filter(content_object=target, group=audience.group_id)


def audience_label(audience: Audience) -> str:
    if isinstance(audience, Member):
        return audience.email
    return audience.slug if isinstance(audience, Team) else "organization"
