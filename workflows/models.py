from collections.abc import Iterable
from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from agents.models import Agent, AgentVersion
from agents.models.versioned import BaseVersion, Defined, Versioned
from core.db.fields import ExactJSONField
from runs.models import Run, RunQuerySet
from tools.selection import Choice, Selection
from workflows.definition import BadDefinition, Definition
from workflows.validation import find_faults


class WorkflowDefinition(Defined):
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
        """A selection of exactly these bound tools, with their pins."""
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
        """The pins of bound servers. A draft keeps the others, for a step that is pasted back."""
        return {key: pin for key, pin in self.pins.items() if key in self.bindings.values()}

    def definition(self) -> dict[str, Any]:
        return {"content": self.content, "bindings": self.bindings, "pins": self.pins_in_use}


class Workflow(Versioned, WorkflowDefinition):
    kind = "workflow"

    # The YAML view's last text, kept for its comments and layout.
    typed_yaml = models.TextField(blank=True, editable=False)
    published = models.ForeignKey(
        "WorkflowVersion", models.SET_NULL, null=True, editable=False, related_name="+"
    )

    @property
    def runs(self) -> RunQuerySet:
        return Run.objects.filter(of_workflow__workflow=self)

    def check_draft(self) -> None:
        if faults := find_faults(self.parsed, self.bindings):
            raise BadDefinition(faults[0])


class WorkflowVersion(BaseVersion, WorkflowDefinition):
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="versions")

    class Meta(BaseVersion.Meta):
        constraints = [
            models.UniqueConstraint(fields=["workflow", "number"], name="workflow_version")
        ]

    def compared_parts(self) -> dict[str, Any]:
        return self.parsed.model_dump() | {"tools": self.bindings, "pins": self.pins}


class WorkflowRun(models.Model):
    """Which workflow a run carries out. One that is called as a tool has no run of its own."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="of_workflow")
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="+")
    version = models.ForeignKey(WorkflowVersion, models.CASCADE, related_name="+")
    stops_before_writes = models.BooleanField(default=False)
    # For a test that reaches nothing: by tool name, what its calls get.
    samples = ExactJSONField(null=True)


class StepRecord(models.Model):
    """Where one step, or one item of a loop, stands in a run."""

    class State(models.TextChoices):
        OPEN = "open"
        FAILED = "failed"  # and so unfinished: a resume comes back to it
        SUCCEEDED = "succeeded"
        SKIPPED = "skipped"
        FILTERED = "filtered"  # an item that its loop's condition left out
        CONTINUED = "continued"  # it failed, and the run went on

    run = models.ForeignKey(Run, models.CASCADE, related_name="step_records", db_index=False)
    # As its call's: "<within>/<step>", and then its item's number in each loop around it.
    key = models.CharField(max_length=400)
    within = models.CharField(max_length=400, blank=True)  # the call to a nested workflow
    step = models.CharField(max_length=40)
    version = models.UUIDField()

    loop = models.CharField(max_length=400, blank=True)  # for an item, the key of its loop
    item = ExactJSONField(null=True)
    total = models.PositiveIntegerField(null=True)  # of a loop, whose value is in its items
    branch = models.CharField(max_length=5, blank=True)  # that a group took

    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    is_finished = models.BooleanField(default=False)
    value = ExactJSONField(null=True)
    error = models.TextField(blank=True)
    attempts = models.PositiveSmallIntegerField(default=1)
    wake_at = models.DateTimeField(null=True)  # the end of a Wait, or of a pause before a retry

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="step_key")]
        indexes = [
            models.Index(fields=["run", "within"]),
            models.Index(fields=["run", "loop", "key"]),
            models.Index(
                fields=["run", "loop", "key"],
                condition=models.Q(is_finished=False),
                name="unfinished_items",
            ),
        ]

    def __str__(self) -> str:
        return self.key


class WorkflowUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE, related_name="user_grants")


class WorkflowGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Workflow, models.CASCADE, related_name="group_grants")


# What a trigger or a call can run.
Target = Agent | Workflow
Version = AgentVersion | WorkflowVersion

# By the first part of a key such as `agent:<id>`.
TARGETS: dict[str, type[Target]] = {"agent": Agent, "workflow": Workflow}
