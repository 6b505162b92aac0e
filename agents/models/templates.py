"""The template gallery."""

from django.db import models

from accounts.models import Member, Organization
from core.db.fields import ExactJSONField, Record


class AgentTemplate(Record):
    """A starting point that every member of its organization may read and clone."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="agent_templates")
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    instructions = models.TextField(blank=True)
    # A list of `agents.gallery.tool_names.NamedTools`, which has no room for an id or a pin.
    tools = ExactJSONField(default=list)

    class Meta:
        ordering = ["name"]
        verbose_name = "template"

    def __str__(self) -> str:
        return self.name

    def removable_by(self, member: Member) -> bool:
        is_admin = member.is_admin and member.organization_id == self.organization_id
        return is_admin or member.pk == self.author_id
