from collections.abc import Iterable

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal
from django.utils import timezone

from accounts.audit import Actor, audit
from accounts.models import Member, Organization, Team, User
from core.errors import Refused
from core.slugs import unique_slug

# Sent inside the transaction, with `actor` and `member`, and again before they are activated.
# Whatever hands out a credential, or acts later in a member's name, ends that here for good.
member_deactivated = Signal()


def require_admin(actor: Actor, organization: Organization) -> None:
    admins = organization.members.admins()
    if isinstance(actor, Member) and not admins.filter(pk=actor.pk).exists():
        raise Refused("Only an admin of the organization can do this.")


def get_or_create_user(email: str) -> User:
    """The user with this address. A new one has no way to sign in yet."""
    email = User.objects.normalize_email(email)
    user, _ = User.objects.get_or_create(email=email, defaults={"password": make_password(None)})
    return user


@transaction.atomic
def create_organization(actor: Actor, slug: str, name: str) -> Organization:
    organization = Organization.objects.create(slug=slug, name=name)
    audit(actor, "created", organization)
    return organization


@transaction.atomic
def add_member(
    actor: Actor, organization: Organization, email: str, role: str = Member.Role.MEMBER
) -> Member:
    """Raises `Refused` for an existing member. A new user needs an invitation to sign in."""
    user = get_or_create_user(email)
    member, joined = Member.objects.get_or_create(
        organization=organization, user=user, defaults={"role": role}
    )
    if not joined:
        raise Refused(f"{user.email} is already a member.")
    user.groups.add(organization.group_id)
    audit(actor, "added", member, role=role)
    return member


@transaction.atomic
def change_member(actor: Actor, member: Member, *, role: str, is_active: bool) -> None:
    """Set a member's role and whether they are active. The last admin cannot be removed."""
    admins = Member.objects.admins().filter(organization=member.organization_id)
    is_last_admin = list(admins.select_for_update()) == [member]
    if isinstance(actor, Member) and is_last_admin and not (is_active and role == "admin"):
        raise Refused("An organization needs an admin. Make someone else one first.")
    before = Member.objects.select_for_update(no_key=True).get(pk=member.pk)
    member.role, member.is_active = role, is_active
    if (before.role, before.is_active) == (role, is_active):
        return
    if is_active and not before.is_active:
        # Revoke again: they may have got a credential, or kept a session, while deactivated.
        revoke_credentials(actor, member, log_deactivation=False)
        end_sessions(member.user)
    member.save(update_fields=["role", "is_active"])
    audit(actor, "changed", member, role=role, active=is_active)
    if before.is_active and not is_active:
        revoke_credentials(actor, member)
    if before.is_admin and not member.is_admin:
        revoke_invitations(actor, member, Q(invited_by=member))


@transaction.atomic
def revoke_credentials(actor: Actor, member: Member, *, log_deactivation: bool = True) -> None:
    """End every token, session and key that lets anyone act as `member`."""
    member.revoked_at = timezone.now()
    member.save(update_fields=["revoked_at"])
    if log_deactivation:
        audit(actor, "deactivated", member)
    member_deactivated.send(Member, actor=actor, member=member)
    if not Member.objects.active().filter(user=member.user_id).exists():
        end_sessions(member.user)


def end_sessions(user: User) -> None:
    sessions = Session.objects.filter(expire_date__gt=timezone.now()).iterator()
    own = [each.pk for each in sessions if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=own).delete()


def revoke_invitations(actor: Actor, member: Member, which: Q) -> None:
    now = timezone.now()
    unused = member.organization.invitations.filter(accepted_at=None, revoked_at=None)
    for invitation in unused.filter(which, expires_at__gt=now):
        unused.filter(pk=invitation.pk).update(revoked_at=now)
        audit(actor, "revoked", invitation, member=member.email)


@transaction.atomic
def save_team(actor: Actor, team: Team) -> None:
    """Create a team, or store its new name."""
    is_new = team._state.adding
    if is_new:
        # In a workspace file's shares, this word stands for everyone.
        team.slug = unique_slug(
            team.name, team.organization.teams.all(), frozenset({"organization"})
        )
    team.save()
    audit(actor, "created" if is_new else "renamed", team)


@transaction.atomic
def set_team_members(actor: Actor, team: Team, members: Iterable[Member]) -> None:
    members = set(members)
    if any(member.organization_id != team.organization_id for member in members):
        raise Refused("A team holds only members of its own organization.")
    if members != (before := set(team.members())):
        team.group.user_set.set([member.user_id for member in members])
        details = {"members": sorted(member.email for member in members)}
        if removed := before - members:
            details["removed"] = sorted(member.email for member in removed)
        audit(actor, "members_set", team, **details)


@transaction.atomic
def delete_team(actor: Actor, team: Team) -> None:
    audit(actor, "deleted", team)
    # The group takes the team and its shares with it.
    team.group.delete()
