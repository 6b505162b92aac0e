from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from agents.models.language_model import LanguageModel
from agents.models.versioned import BaseVersion, Defined, Versioned
from core.db.fields import ExactJSONField
from tools.selection import Selection

MAX_INSTRUCTIONS_LENGTH = 50_000


class Definition(Defined):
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


class Agent(Versioned, Definition):
    kind = "agent"

    published = models.ForeignKey(
        "AgentVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )


class AgentVersion(BaseVersion, Definition):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions")

    class Meta(BaseVersion.Meta):
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="agent_version")]


class AgentUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="user_grants")


class AgentGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Agent, models.CASCADE, related_name="group_grants")
