from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Organization
from agents.models.language_model import LanguageModel
from agents.models.versioned import BaseVersion, Defined, Versioned
from core.db.fields import ExactJSONField, Record
from tools.selection import Selection

MAX_INSTRUCTIONS_LENGTH = 50_000


class AgentDefinition(Defined):
    """What an agent does: on the agent it is the draft, on a version it is fixed."""

    instructions = models.TextField(blank=True, max_length=MAX_INSTRUCTIONS_LENGTH)
    # None is the organization's default, or the built-in router when it has no model.
    model = models.ForeignKey(
        LanguageModel, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    tools = ExactJSONField(default=dict)
    # With a JSON Schema here, its answer is an object that fits it. Empty for an answer in words.
    output_schema = ExactJSONField(default=dict, blank=True)

    class Meta:
        abstract = True

    @property
    def selection(self) -> Selection:
        return Selection.from_json(self.tools)

    def definition(self) -> dict[str, Any]:
        return {
            "instructions": self.instructions,
            "model_id": self.model_id,
            "tools": self.tools,
            "output_schema": self.output_schema,
        }


class Agent(Versioned, AgentDefinition):
    kind = "agent"

    published = models.ForeignKey(
        "AgentVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )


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
