"""Inviting people. What a link allows depends on who could have seen it."""

from dataclasses import dataclass

from django.core import signing
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from accounts import mail
from accounts.audit import Actor, audit
from accounts.members import get_or_create_user, require_admin
from accounts.models import Member, Organization, User
from accounts.models.invitations import Invitation, Vouch
from accounts.sign_in.email_ownership import (
    confirm_address,
    ensure_member,
    is_unconfirmed,
    reclaim_address,
    users_with_sign_in,
)
from core.errors import Refused
from core.web.links import public_url
from core.web.rate_limit import check_rate_limit

MAILS_TO_ONE_ADDRESS = "5/h"
NO_LONGER_OPEN = "This invitation has been used or revoked, or has expired."
MAILED, FROM_OPERATOR = "mail", "operator"
_SALT = "pinkfish.invitation"

# Sent with `user` and `copier`, the admin who copied a link that would set the user's password.
# A receiver returns True if signing in as the user would give the copier something new.
checking_private_data = Signal()


@dataclass(frozen=True)
class InvitationLink:
    invitation: Invitation
    # MAILED, FROM_OPERATOR, or the `_copier_id` of the admin who copied it.
    source: str

    @property
    def url(self) -> str:
        key = signing.Signer(salt=_SALT, sep=".").sign(f"{self.invitation.pk.hex}.{self.source}")
        return public_url("accounts:invitation", key)

    @property
    def proves_address(self) -> bool:
        return self.source in (MAILED, FROM_OPERATOR)

    @property
    def has_account(self) -> bool:
        return users_with_sign_in().filter(email=self.invitation.email).exists()

    @property
    def sets_password(self) -> bool:
        user = User.objects.filter(email=self.invitation.email).first()
        if user is None or self.source == FROM_OPERATOR:
            return True
        if self.source == MAILED:
            return not self.has_account or is_unconfirmed(user)
        return not self.has_account and self._gives_copier_no_access(user)

    def _gives_copier_no_access(self, user: User) -> bool:
        copier = Member.objects.get(pk=self.source.partition("-")[0])
        if user.memberships.exclude(organization=self.invitation.organization_id).exists():
            return False
        answers = checking_private_data.send(User, user=user, copier=copier)
        return not any(has_some for _, has_some in answers)


@transaction.atomic
def invite(
    actor: Actor, organization: Organization, email: str, role: str = Member.Role.MEMBER
) -> Invitation:
    """Replaces any open invitation of this address. Someone already a member keeps their role."""
    require_admin(actor, organization)
    email = User.objects.normalize_email(email)
    try:
        validate_email(email if len(email) <= 254 else "")
    except ValidationError:
        raise Refused("Enter a valid email address.") from None
    if role not in Member.Role.values:
        raise Refused("A role is admin or member.")
    inviter = actor if isinstance(actor, Member) else None
    if member := organization.members.filter(user__email=email).first():
        if not member.is_active:
            raise Refused(f"{email} has been deactivated. Activate the member instead.")
        if inviter and users_with_sign_in().filter(pk=member.user_id).exists():
            raise Refused(f"{email} is already a member and can sign in.")
        role = member.role
    for earlier in organization.invitations.open().filter(email=email):
        revoke_invitation(actor, earlier)
    invitation = organization.invitations.create(email=email, role=role, invited_by=inviter)
    audit(actor, "created", invitation, role=str(role))
    return invitation


def invitation_link(actor: Actor, invitation: Invitation) -> str:
    require_admin(actor, invitation.organization)
    source = _copier_id(actor) if isinstance(actor, Member) else FROM_OPERATOR
    return InvitationLink(invitation, source).url


def mail_invitation(actor: Actor, invitation: Invitation) -> None:
    """Mail a link that no admin sees. Call it outside a transaction."""
    require_admin(actor, invitation.organization)
    if invitation.state != "pending":
        raise Refused(NO_LONGER_OPEN)
    if mail.can_send_mail() and check_rate_limit(f"mail.{invitation.email}", MAILS_TO_ONE_ADDRESS):
        raise Refused("This address has had several invitations just now. Try again in an hour.")
    mail.send(
        invitation.email,
        f"Join {invitation.organization} on Pinkfish",
        "accounts/mail/invitation.txt",
        invitation=invitation,
        link=InvitationLink(invitation, MAILED).url,
    )
    with transaction.atomic():
        invitation.mailed_at = timezone.now()
        invitation.save(update_fields=["mailed_at"])
        audit(actor, "mailed", invitation)


@transaction.atomic
def revoke_invitation(actor: Actor, invitation: Invitation) -> None:
    require_admin(actor, invitation.organization)
    unused = Invitation.objects.filter(pk=invitation.pk, accepted_at=None, revoked_at=None)
    if unused.update(revoked_at=timezone.now()):
        audit(actor, "revoked", invitation)
    invitation.refresh_from_db()


def read_link(key: str) -> InvitationLink | None:
    """The link that `key` stands for, or None if it is forged, used, revoked or expired."""
    try:
        invitation_id, source = signing.Signer(salt=_SALT, sep=".").unsign(key).split(".")
    except signing.BadSignature:
        return None
    invitation = Invitation.objects.open().filter(pk=invitation_id).first()
    if invitation is None:
        return None
    link = InvitationLink(invitation, source)
    admins = invitation.organization.members.admins()
    return link if link.proves_address or source in map(_copier_id, admins) else None


@transaction.atomic
def accept_with_password(link: InvitationLink, name: str, password: str) -> Member:
    _mark_accepted(link.invitation)
    if not link.sets_password:
        raise Refused("This link cannot set a password for this address.")
    user = get_or_create_user(link.invitation.email)
    user.name = name or user.name
    if link.proves_address:
        reclaim_address(user, password)
    else:
        user.set_password(password)
        user.save()
        Vouch.objects.create(user=user, organization=link.invitation.organization)
    return _join(link.invitation, user)


@transaction.atomic
def accept_signed_in(link: InvitationLink, user: User) -> Member:
    if user.email != link.invitation.email:
        raise Refused(f"This invitation is for {link.invitation.email}.")
    _mark_accepted(link.invitation)
    if link.proves_address:
        confirm_address(user)
    return _join(link.invitation, user)


def _copier_id(admin: Member) -> str:
    """Names the admin in a link. A deactivation changes it, which ends their earlier links."""
    return admin.pk.hex + (f"-{admin.revoked_at:%Y%m%d%H%M%S%f}" if admin.revoked_at else "")


def _mark_accepted(invitation: Invitation) -> None:
    if not Invitation.objects.open().filter(pk=invitation.pk).update(accepted_at=timezone.now()):
        raise Refused(NO_LONGER_OPEN)


def _join(invitation: Invitation, user: User) -> Member:
    member = ensure_member(user, invitation.organization, invitation.role)
    if not (member.is_active and user.is_active):
        raise Refused("Your membership has been deactivated. Ask an admin.")
    audit(member, "accepted", invitation)
    return member
