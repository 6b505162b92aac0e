from collections.abc import Iterable
from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Shareable
from core.db.fields import ExactJSONField, Record
from runs.models import Run
from tools.selection import Choice, Selection
from workflows.definition import Definition


class Procedure(models.Model):
    """What a workflow does: on the workflow it is the draft, on a version it is fixed."""

    content = ExactJSONField(default=dict)
    # The toolset key behind each tool name, so that a reused slug cannot redirect a step.
    bindings = ExactJSONField(default=dict)
    # Connection ids by toolset key.
    pins = ExactJSONField(default=dict)

    class Meta:
        abstract = True

    @property
    def parsed(self) -> Definition:
        return Definition.model_validate(self.content)

    @property
    def selection(self) -> Selection:
        return self.selection_of(self.bindings)

    def selection_of(self, tool_names: Iterable[str]) -> Selection:
        """These tools and no others."""
        own_names: dict[str, set[str]] = {}
        for name in tool_names:
            if key := self.bindings.get(name):
                own_names.setdefault(key, set()).add(name.partition("_")[2])
        choices = {
            key: Choice(frozenset(own), self.pins.get(key)) for key, own in own_names.items()
        }
        return Selection(choices, exact=True)

    @property
    def pins_in_use(self) -> dict[str, str]:
        """A draft keeps the others, so that a step that is cut and pasted keeps its account."""
        return {key: pin for key, pin in self.pins.items() if key in self.bindings.values()}

    def definition(self) -> dict[str, Any]:
        return {"content": self.content, "bindings": self.bindings, "pins": self.pins_in_use}


class Workflow(Shareable, Procedure):
    description = models.TextField(blank=True, max_length=2000)
    # The YAML view's last text, kept for its comments and layout.
    typed_yaml = models.TextField(blank=True, editable=False)
    enabled = models.BooleanField("on", default=True)
    published = models.ForeignKey(
        "WorkflowVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    @property
    def key(self) -> str:
        return f"workflow:{self.pk}"

    @property
    def has_unpublished_changes(self) -> bool:
        return self.published is None or self.published.definition() != self.definition()


class WorkflowVersion(Record, Procedure):
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="versions")
    # None for a copy of the draft that a test ran.
    number = models.PositiveIntegerField(null=True)
    # None when the operator published it.
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.UniqueConstraint(fields=["workflow", "number"], name="workflow_version")
        ]

    def __str__(self) -> str:
        return f"Version {self.number}" if self.number else "Draft"


class WorkflowRun(models.Model):
    """Which workflow a run carries out. One that is called as a tool has no run of its own."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="of_workflow")
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="+")
    version = models.ForeignKey(WorkflowVersion, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.run)


class WorkflowUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE, related_name="user_grants")


class WorkflowGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE, related_name="group_grants")
