from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Shareable
from agents.models.language_model import LanguageModel
from core.db.fields import ExactJSONField, Record
from tools.selection import Selection

MAX_INSTRUCTIONS_LENGTH = 50_000


class Definition(models.Model):
    """What an agent does: on the agent it is the draft, on a version it is fixed."""

    instructions = models.TextField(blank=True, max_length=MAX_INSTRUCTIONS_LENGTH)
    # None is the organization's default, or the built-in router when it has no model.
    model = models.ForeignKey(
        LanguageModel, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    tools = ExactJSONField(default=dict)

    class Meta:
        abstract = True

    @property
    def selection(self) -> Selection:
        return Selection.from_json(self.tools)

    def definition(self) -> dict[str, Any]:
        return {"instructions": self.instructions, "model_id": self.model_id, "tools": self.tools}


class Agent(Shareable, Definition):
    description = models.TextField(blank=True, max_length=2000)
    enabled = models.BooleanField("on", default=True)
    published = models.ForeignKey(
        "AgentVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    @property
    def key(self) -> str:
        return f"agent:{self.pk}"

    @property
    def has_unpublished_changes(self) -> bool:
        return self.published is None or self.published.definition() != self.definition()


class AgentVersion(Record, Definition):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions")
    # None for a copy of the draft that a preview ran.
    number = models.PositiveIntegerField(null=True)
    # None when the operator published it.
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["-created_at"]
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="agent_version")]

    def __str__(self) -> str:
        return f"Version {self.number}" if self.number else "Draft"


class AgentUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="user_grants")


class AgentGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="group_grants")
