"""The tools that servers list, and what admins set on a tool."""

import uuid
from typing import Any

from django.db import models

from accounts.models import Member, Organization
from connections.models import Server
from core.db.fields import ExactJSONField

MAX_TOOL_NAME_LENGTH = 256


class Approval(models.TextChoices):
    NONE = "none", "Runs without asking"
    REQUIRED = "required", "Needs approval"
    PUBLIC = "public", "Needs approval, also by public link"


class SetBy(models.TextChoices):
    """Where a tool's approval comes from."""

    DEFAULT = "default", "From the server’s hints"
    PERSON = "person", "Set by an admin"
    ADDRESS = "address", "An admin’s rule for this address"


def is_harmless(annotations: dict[str, Any]) -> bool:
    """Whether its server says that a tool is read-only or not destructive.

    MCP takes a tool with no hint to be destructive. Hints that contradict each other count so too.
    """
    destructive = annotations.get("destructiveHint")
    return destructive is False or (destructive is None and annotations.get("readOnlyHint") is True)


def default_approval(annotations: dict[str, Any]) -> str:
    return Approval.NONE if is_harmless(annotations) else Approval.REQUIRED


class ToolSetting(models.Model):
    name = models.CharField(max_length=MAX_TOOL_NAME_LENGTH)
    enabled = models.BooleanField("on", default=True)
    approval = models.CharField(max_length=10, choices=Approval, default=Approval.NONE)
    approvers = models.ManyToManyField(
        Member, blank=True, related_name="+", help_text="With none, the run-as member decides."
    )

    class Meta:
        abstract = True


class ServerTool(ToolSetting):
    server = models.ForeignKey(Server, models.CASCADE, related_name="tools")
    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    input_schema = ExactJSONField(default=dict)
    output_schema = ExactJSONField(null=True)
    annotations = ExactJSONField(default=dict)
    # A tool that its server stops listing keeps its row, so that it returns with its settings.
    listed = models.BooleanField(default=True)
    set_by = models.CharField(max_length=10, choices=SetBy, default=SetBy.DEFAULT, editable=False)

    class Meta:
        ordering = ["id"]
        verbose_name = "tool"
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="tool_name")]
        # Each discovery reads these few.
        indexes = [
            models.Index(fields=["server"], condition=models.Q(enabled=False), name="tool_off")
        ]

    def __str__(self) -> str:
        return f"{self.server.slug}_{self.name}"

    @property
    def marked_as(self) -> str:
        """What its server says of it."""
        if self.annotations.get("destructiveHint") is True:
            return "Destructive"
        if self.annotations.get("readOnlyHint") is True:
            return "Read-only"
        return "Not destructive" if is_harmless(self.annotations) else "Not marked"

    @property
    def organization_id(self) -> uuid.UUID:
        return self.server.organization_id


class AddressRule(ToolSetting):
    """The strictest that admins set on a tool at one address. It outlives the servers there."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    address = models.TextField()  # from `normalize_address`

    def __str__(self) -> str:
        return f"{self.name} at {self.address}"


class EmbeddedToolSetting(ToolSetting):
    """An organization's setting for an embedded tool, by its public name."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")

    class Meta:
        verbose_name = "embedded tool"
        constraints = [
            models.UniqueConstraint(fields=["organization", "name"], name="embedded_tool_name")
        ]

    def __str__(self) -> str:
        return self.name
