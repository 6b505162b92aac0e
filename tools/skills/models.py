from typing import Any
from uuid import UUID

from django.core.validators import MaxLengthValidator
from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Shareable
from core.db.fields import ExactJSONField, Record

MAX_DESCRIPTION_LENGTH = 1_024  # the format's own limit
MAX_INSTRUCTIONS_LENGTH = 100_000
MAX_PATH_LENGTH = 255


class SkillContent(models.Model):
    description = models.CharField(max_length=MAX_DESCRIPTION_LENGTH, blank=True)
    instructions = models.TextField(
        blank=True, validators=[MaxLengthValidator(MAX_INSTRUCTIONS_LENGTH)]
    )
    # Public tool names, and the slugs of whole servers and services.
    tools = ExactJSONField(default=list)
    agents = ExactJSONField(default=list)  # their toolset keys
    contexts = ExactJSONField(default=list)  # empty for all
    files: "models.ManyToManyField[SkillFile, Any]" = models.ManyToManyField(
        "SkillFile", blank=True, related_name="in_%(class)ss"
    )

    class Meta:
        abstract = True


class Skill(Shareable, SkillContent):
    """Reusable instructions in the Agent Skills format. Its slug is the format's `name`."""

    RESERVED_SLUGS = frozenset({"new", "import"})

    class Context(models.TextChoices):
        AGENT = "agent-execution", "Agents at work"
        WORKFLOW = "workflow-creation", "Building workflows"

    # The rest of an imported file's front matter. It is only exported again.
    other_fields = ExactJSONField(default=dict)

    @property
    def summary(self) -> str:
        """The format requires a description, which a workspace file may leave out."""
        return self.description or self.name

    @property
    def context_labels(self) -> list[str]:
        return [self.Context(each).label for each in self.contexts]


class SkillVersion(Record, SkillContent):
    """Each save makes one, so that a trigger can go on with the one that its creator accepted."""

    skill = models.ForeignKey(Skill, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    # None when the operator wrote it.
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["skill", "number"], name="skill_version")]

    def __str__(self) -> str:
        return f"Version {self.number}"

    @property
    def key(self) -> str:
        return f"skill:{self.skill_id}"

    @property
    def name(self) -> str:
        return self.skill.name

    @property
    def slug(self) -> str:
        return self.skill.slug

    @property
    def owner_id(self) -> UUID | None:
        return self.skill.owner_id

    @property
    def summary(self) -> str:
        return self.description


class SkillFile(models.Model):
    """A reference, script or asset beside SKILL.md. It is read, and never run or changed."""

    skill = models.ForeignKey(Skill, models.CASCADE, related_name="+")
    path = models.CharField(max_length=MAX_PATH_LENGTH)
    content = models.BinaryField()

    class Meta:
        ordering = ["path"]


class SkillUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Skill, models.CASCADE, related_name="user_grants")


class SkillGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Skill, models.CASCADE, related_name="group_grants")
