"""How far a user is known to own their email address.

An admin who copies an invitation's link could use it themselves. So a password set that way is
good only in the organizations that vouched for it, and the address's owner can always displace it.
"""

from typing import Any

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.signals import pre_save
from django.dispatch import Signal, receiver

from accounts.audit import SYSTEM, audit
from accounts.members import add_member
from accounts.models import Member, Organization, User
from accounts.models.invitations import Vouch
from accounts.models.tokens import Token
from accounts.tokens import revoke_token
from core.errors import Refused

# Sent inside the transaction, with `user`. Keys that were handed out in their name must end.
address_reclaimed = Signal()


def users_with_sign_in() -> QuerySet[User]:
    has_password = ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX) & ~Q(password="")
    has_single_sign_on = Q(pk__in=SocialAccount.objects.values("user"))
    return User.objects.filter(has_password | has_single_sign_on | Q(last_login__isnull=False))


def is_unconfirmed(user: User) -> bool:
    return Vouch.objects.filter(user=user).exists()


@transaction.atomic
def confirm_address(user: User) -> None:
    """Mark the address as verified, for a signed-in user who has shown that it is theirs."""
    Vouch.objects.filter(user=user).delete()
    EmailAddress.objects.update_or_create(
        user=user, email=user.email, defaults={"verified": True, "primary": True}
    )


@transaction.atomic
def reclaim_address(user: User, password: str | None = None) -> None:
    """Give the account to the proven owner of its address, with `password` if given.

    If it was unconfirmed, its sign-ins and tokens may be an impostor's, and are all revoked.
    """
    if is_unconfirmed(user):
        Authenticator.objects.filter(user=user).delete()
        SocialAccount.objects.filter(user=user).delete()
        for token in Token.objects.live().filter(member__user=user):
            revoke_token(SYSTEM, token)
        for member in user.memberships.all():
            audit(SYSTEM, "sign_in_replaced", member)
        address_reclaimed.send(User, user=user)
        # A session is bound to the password's hash, so this ends them all.
        user.set_unusable_password()
    if password:
        user.set_password(password)
    user.save()
    confirm_address(user)


@transaction.atomic
def ensure_member(user: User, organization: Organization, role: str) -> Member:
    if is_unconfirmed(user):
        Vouch.objects.get_or_create(user=user, organization=organization)
    member = organization.members.filter(user=user).first()
    return member or add_member(user.email, organization, user.email, role)


@receiver(pre_save, sender=Member)
def refuse_membership_without_vouch(instance: Member, **_: Any) -> None:
    if not instance._state.adding:
        return
    vouching = set(Vouch.objects.filter(user=instance.user_id).values_list("organization"))
    if vouching and (instance.organization_id,) not in vouching:
        raise Refused(
            f"{instance.email} joined another organization by a copied link and has not confirmed "
            f"the address. Invite them, or send the link of `pinkfish invite {instance.email}`."
        )
