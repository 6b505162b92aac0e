from contextlib import suppress
from typing import Any, Self

from django.db import models
from django.db.models import Q
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Level, Member, Organization
from accounts.models.people import is_active_member
from accounts.models.shareable import ShareableQuerySet
from agents.models.language_model import LanguageModel
from agents.models.versioned import BaseVersion, Defined, Versioned
from core.db.fields import ExactJSONField, Record
from tools.selection import Selection

MAX_INSTRUCTIONS_LENGTH = 50_000
# No slug that a person gives can start with an underscore.
COWORKER_SLUG = "_coworker"
DELETED_MODEL = "Deleted model"


class AgentDefinition(Defined):
    """What an agent does: on the agent it is the draft, on a version it is fixed."""

    instructions = models.TextField(blank=True, max_length=MAX_INSTRUCTIONS_LENGTH)
    # None is the organization's default, or the built-in router when it has no model.
    # The id outlives a deleted model, so that runs fail and never go to another.
    model = models.ForeignKey(
        LanguageModel,
        models.DO_NOTHING,
        null=True,
        blank=True,
        related_name="+",
        db_constraint=False,
    )
    tools = ExactJSONField(default=dict)
    # With a JSON Schema here, its answer is an object that fits it. Empty for an answer in words.
    output_schema = ExactJSONField(default=dict, blank=True)

    class Meta:
        abstract = True

    @property
    def selection(self) -> Selection:
        return Selection.from_json(self.tools)

    @property
    def fixed_model(self) -> LanguageModel | None:
        """`model`, or an unsaved one with its id as the slug if it has been deleted."""
        if self.model_id is None:
            return None
        with suppress(LanguageModel.DoesNotExist):
            if self.model:
                return self.model
        return LanguageModel(pk=self.model_id, slug=str(self.model_id), name=DELETED_MODEL)

    def definition(self) -> dict[str, Any]:
        return {
            "instructions": self.instructions,
            "model_id": self.model_id,
            "tools": self.tools,
            "output_schema": self.output_schema,
        }


class AgentQuerySet(ShareableQuerySet["Agent"]):
    def to_talk_to(self, member: Member, level: Level = Level.RUN) -> Self:
        """`restrict`, and Coworker, which every member may run and nobody manages."""
        shared = self.restrict(member, level)
        if level != Level.RUN:
            return shared
        is_coworker = Q(organization=member.organization_id, slug=COWORKER_SLUG)
        return shared | self.filter(is_active_member(pk=member.pk), is_coworker)


class AgentManager(models.Manager["Agent"]):
    """Without Coworker, so that no list, export or trigger meets it by accident."""

    def get_queryset(self) -> models.QuerySet["Agent"]:
        return super().get_queryset().exclude(slug=COWORKER_SLUG)


Agents = AgentManager.from_queryset(AgentQuerySet)


class Agent(Versioned, AgentDefinition):
    """Coworker is one too, with no owner and no shares. Only `with_coworker` finds it."""

    kind = "agent"

    published = models.ForeignKey(
        "AgentVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    objects = Agents()  # type: ignore[misc]
    with_coworker = AgentQuerySet.as_manager()

    @property
    def is_coworker(self) -> bool:
        return self.slug == COWORKER_SLUG

    @property
    def off_notice(self) -> str:
        return f"An admin has switched {'Coworker' if self.is_coworker else 'this agent'} off."

    def allows(self, member: Member, level: Level = Level.RUN) -> bool:
        if not self.is_coworker:
            return super().allows(member, level)
        # Not by its row, which it may not have yet.
        members = Member.objects.active().filter(organization=self.organization_id)
        return level == Level.RUN and members.filter(pk=member.pk).exists()

    @property
    def has_tests(self) -> bool:
        return self.test_cases.exists()


class AgentVersion(BaseVersion, AgentDefinition):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions")

    class Meta(BaseVersion.Meta):
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="agent_version")]


class AgentUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="user_grants")


class AgentGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="group_grants")


class AgentTemplate(Record):
    """A starting point that every member of its organization may read and clone."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="agent_templates")
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    instructions = models.TextField(blank=True)
    # A list of `agents.gallery.tool_names.NamedTools`, which has no room for an id or a pin.
    tools = ExactJSONField(default=list)
    output_schema = ExactJSONField(default=dict)

    class Meta:
        ordering = ["name"]
        verbose_name = "template"

    def __str__(self) -> str:
        return self.name

    def removable_by(self, member: Member) -> bool:
        is_admin = member.is_admin and member.organization_id == self.organization_id
        return is_admin or member.pk == self.author_id
