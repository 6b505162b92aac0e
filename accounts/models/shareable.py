"""Things that have an owner and can be shared, and the one access check."""

from typing import Any, ClassVar, Self, TypeVar

from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Exists, F, Q, Subquery

from accounts.models.people import Loan, Member, Organization, is_active_member
from core.db.fields import Record
from core.db.prepared import prepared_exists
from core.slugs import SlugField, unique_slug

S = TypeVar("S", bound="Shareable")


class Level(models.TextChoices):
    RUN = "run"
    MANAGE = "manage"


class ShareableQuerySet(models.QuerySet[S]):
    def restrict(self, member: Member, level: Level = Level.RUN) -> Self:
        """Those that `member` may Run or Manage, by what the database says at this moment."""
        if member.is_outside:
            sponsor = Member.objects.active().filter(pk=member.sponsor_id)  # type: ignore[misc]
            is_active = Exists(sponsor) & Exists(Member.identities.active().filter(pk=member.pk))
            # No share counts: only what they own, and what their sponsor has lent them.
            is_held = Q(owner=member.pk)
            if level == Level.RUN:
                lent = Q(pk__in=Loan.objects.filter(member=member.pk).values("object_id"))
                user = Subquery(sponsor.values("user"))
                is_held |= lent & self._held_by(member.sponsor_id, user, level)
            return self.filter(is_active, is_held, organization=member.organization_id)
        return self.filter(
            is_active_member(pk=member.pk),
            self._held_by(member.pk, member.user_id, level),
            organization=member.organization_id,
        )

    def _held_by(self, member_id: Any, user_id: Any, level: Level) -> Q:
        return (
            Q(owner=member_id)
            | _is_granted_to_user(self.model, level, target=F("pk"), user=user_id)
            | _is_granted_to_group(self.model, level, target=F("pk"), user=user_id)
        )


@prepared_exists
def _is_granted_to_user(model: type["Shareable"], level: Level, target: Any, user: Any) -> Any:
    # Given a join instead, SQLite reads all of the user's grants again for every row.
    permissions = Permission.objects.filter(codename__in=model.codenames_giving(level))
    grants = model.grant_models()[0].objects.filter(content_object=target)
    return grants.filter(permission__in=permissions, user=user)


@prepared_exists
def _is_granted_to_group(model: type["Shareable"], level: Level, target: Any, user: Any) -> Any:
    grants = model.grant_models()[1].objects.filter(content_object=target)
    return grants.filter(permission__codename__in=model.codenames_giving(level), group__user=user)


class Shareable(Record):
    """An object with an owner, which can be shared at Run or Manage.

    A subclass needs two guardian models, related as `user_grants` and `group_grants`.
    """

    RESERVED_SLUGS: ClassVar[frozenset[str]] = frozenset({"new"})
    CAN_CHANGE_OWNER: ClassVar[bool] = True

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="%(class)ss")
    # Only a server may have no owner: it then belongs to the organization.
    owner = models.ForeignKey(Member, models.RESTRICT, null=True, related_name="%(class)ss")
    slug = SlugField(blank=True)
    name = models.CharField(max_length=100)

    objects = ShareableQuerySet.as_manager()

    class Meta:
        abstract = True
        ordering = ["name"]
        default_permissions = ("run", "manage")
        constraints = [
            models.UniqueConstraint(fields=["organization", "slug"], name="%(class)s_slug")
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self.slug:
            siblings = type(self).objects.filter(organization=self.organization_id)
            self.slug = unique_slug(self.name, siblings, self.RESERVED_SLUGS)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if self.slug in self.RESERVED_SLUGS:
            raise ValidationError({"slug": f"Pinkfish itself uses “{self.slug}”. Choose another."})

    def allows(self, member: Member, level: Level = Level.RUN) -> bool:
        return type(self).objects.restrict(member, level).filter(pk=self.pk).exists()

    @classmethod
    def codename(cls, level: Level) -> str:
        return f"{level}_{cls._meta.model_name}"

    @classmethod
    def codenames_giving(cls, level: Level) -> list[str]:
        return [cls.codename(each) for each in Level if each in (level, Level.MANAGE)]

    @classmethod
    def grant_models(cls) -> list[Any]:
        return [cls._meta.get_field(name).related_model for name in ("user_grants", "group_grants")]


def shareable_kinds() -> dict[str, type[Shareable]]:
    """Every installed `Shareable`, by its model's name."""
    models = (each for each in apps.get_models() if issubclass(each, Shareable))
    kinds = {str(each._meta.model_name): each for each in models if not each._meta.proxy}
    return dict(sorted(kinds.items()))
