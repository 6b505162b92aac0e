from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group, PermissionsMixin
from django.db import models

from core.db.fields import Record
from core.db.prepared import prepared_exists
from core.slugs import SlugField


class UserManager(BaseUserManager["User"]):
    @classmethod
    def normalize_email(cls, email: str | None) -> str:
        return (email or "").strip().lower()

    def get_by_natural_key(self, email: str | None) -> "User":
        return self.get(email=self.normalize_email(email))


class User(AbstractBaseUser, PermissionsMixin):
    """A person's sign-in. What they may do comes from their memberships alone."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=100, blank=True)
    is_active = models.BooleanField(default=True)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.email = UserManager.normalize_email(self.email)
        super().save(*args, **kwargs)


class GroupOfMembers(Record):
    """An organization or a team. Shares go to the Django group that mirrors its members."""

    name = models.CharField(max_length=100)
    group = models.OneToOneField(Group, on_delete=models.CASCADE, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.group_id is None:
            self.group = Group.objects.create(name=f"{self._meta.model_name}:{self.pk}")
        super().save(*args, **kwargs)


class Organization(GroupOfMembers):
    slug = SlugField(unique=True)
    requires_single_sign_on = models.BooleanField(default=False, editable=False)
    last_feed_position = models.BigIntegerField(default=0, editable=False)  # in the audit feed


class MemberQuerySet(models.QuerySet["Member"]):
    def active(self) -> "MemberQuerySet":
        # An outside caller's user is never active, which is what keeps them from signing in.
        is_outside = models.Q(sponsor__isnull=False)
        return self.filter(models.Q(user__is_active=True) | is_outside, is_active=True)

    def admins(self) -> "MemberQuerySet":
        return self.active().filter(role=Member.Role.ADMIN)

    def by_email(self) -> "MemberQuerySet":
        return self.select_related("user").order_by("user__email")


class MemberManager(models.Manager["Member"]):
    """Without outside callers, so that no list, form or sign-in meets one by accident."""

    def get_queryset(self) -> models.QuerySet["Member"]:
        return super().get_queryset().filter(sponsor=None)


Members = MemberManager.from_queryset(MemberQuerySet)


class Member(Record):
    """A user in one organization: the identity that owns, shares and runs.

    One with a sponsor is an outside caller, and only `identities` finds it.
    """

    # The access check differs by this, so a prepared query is compiled for each of its values.
    PREPARED_BY = "is_outside"

    class Role(models.TextChoices):
        ADMIN = "admin"
        MEMBER = "member"

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)
    is_active = models.BooleanField("active", default=True)
    # When a deactivation last ended their credentials.
    revoked_at = models.DateTimeField(null=True, editable=False)
    # The member whose channel let this outside caller in, and who decides their approvals.
    sponsor = models.ForeignKey(
        "self", models.CASCADE, null=True, blank=True, editable=False, related_name="+"
    )

    objects = Members()
    identities = MemberQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organization", "user"], name="one_membership")
        ]

    def __str__(self) -> str:
        return self.user.name or self.user.email

    @property
    def email(self) -> str:
        """An outside caller has a label in its place."""
        return self.user.name if self.is_outside else self.user.email

    @property
    def is_outside(self) -> bool:
        return self.sponsor_id is not None

    @property
    def is_admin(self) -> bool:
        return self.role == self.Role.ADMIN

    def is_colleague(self, owner: "Member") -> bool:
        """Whether `owner` is another person, who does not speak for the organization."""
        return owner.pk != self.pk and not (owner.is_admin and owner.is_active)

    def all_memberships(self) -> MemberQuerySet:
        memberships = Member.objects.active().filter(user=self.user_id)
        return memberships.select_related("organization").order_by("organization__name")


@prepared_exists
def is_active_member(pk: Any) -> MemberQuerySet:
    """A condition for any query. It does not hold for an outside caller."""
    return Member.objects.active().filter(pk=pk)


class Loan(models.Model):
    """Lets an outside caller Run one object, for as long as their sponsor can."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="loans", db_index=False)
    object_id = models.UUIDField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["member", "object_id"], name="one_loan")]


class Team(GroupOfMembers):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="teams")
    slug = SlugField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "slug"], name="team_slug")]

    def members(self) -> MemberQuerySet:
        return Member.objects.filter(organization=self.organization_id, user__groups=self.group_id)
