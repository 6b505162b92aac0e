"""The ways into an organization: invitations, and domains and claims for single sign-on."""

from datetime import datetime, timedelta

from django.core.validators import DomainNameValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models.people import Member, Organization, Team, User
from core.db.fields import Record

TIME_TO_ACCEPT = timedelta(days=7)


def acceptance_deadline() -> datetime:
    return timezone.now() + TIME_TO_ACCEPT


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def open(self) -> "InvitationQuerySet":
        """An invitation lasts only while whoever made it could make it again."""
        admins = Member.objects.admins()
        return self.filter(
            Q(invited_by=None) | Q(invited_by__in=admins),
            accepted_at=None,
            revoked_at=None,
            expires_at__gt=timezone.now(),
        )


class Invitation(Record):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=10, choices=Member.Role, default=Member.Role.MEMBER)
    # None is the operator.
    invited_by = models.ForeignKey(
        Member, models.CASCADE, null=True, editable=False, related_name="+"
    )
    expires_at = models.DateTimeField("expires", default=acceptance_deadline, editable=False)
    mailed_at = models.DateTimeField("mailed", null=True, editable=False)
    accepted_at = models.DateTimeField("accepted", null=True, editable=False)
    revoked_at = models.DateTimeField("revoked", null=True, editable=False)

    objects = InvitationQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.email

    @property
    def state(self) -> str:
        if self.accepted_at:
            return "accepted"
        inviter = self.invited_by
        if self.revoked_at or (inviter and not (inviter.is_active and inviter.is_admin)):
            return "revoked"
        return "expired" if self.expires_at <= timezone.now() else "pending"


class Vouch(models.Model):
    """Records that an organization let in a user whose address is not confirmed.

    A user has vouches only from setting a password by a copied link until confirming the address.
    Meanwhile they can be a member only where they have one.
    """

    user = models.ForeignKey(User, models.CASCADE, related_name="vouches")
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "organization"], name="one_vouch")]


class Domain(Record):
    """Once the operator has verified it, its people join on their first single sign-on."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="domains")
    name = models.CharField(
        "domain",
        max_length=253,
        validators=[DomainNameValidator(accept_idna=False)],
        help_text="Such as example.com. It counts once the operator has verified it.",
    )
    verified_at = models.DateTimeField("verified", null=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["organization", "name"], name="domain_name"),
            models.UniqueConstraint(
                fields=["name"], condition=Q(verified_at__isnull=False), name="domain_owner"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class TeamClaim(Record):
    """Single sign-on keeps people in `team` exactly while their groups claim holds `value`."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="claims")
    value = models.CharField("group at the identity provider", max_length=256)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "value"], name="team_claim")]
