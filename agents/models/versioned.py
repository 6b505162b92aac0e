"""The abstract models of agents and workflows: a draft, and numbered versions of it."""

from typing import Any, ClassVar

from django.db import models

from accounts.models import Member, Shareable
from core.db.fields import ExactJSONField, Record
from tools.selection import Selection


class Defined(models.Model):
    """The fields that say what a run does. A draft and its versions have the same ones."""

    class Meta:
        abstract = True

    @property
    def selection(self) -> Selection:
        raise NotImplementedError

    def definition(self) -> dict[str, Any]:
        """The values of those fields, as keyword arguments for a draft or a version."""
        raise NotImplementedError


class Versioned(Shareable, Defined):
    """An agent or a workflow. Its own definition is the draft; everyone runs `published`."""

    kind: ClassVar[str]
    # A subclass relates these to its own models.
    published: Any
    published_id: Any
    versions: Any
    runs: Any

    description = models.TextField(blank=True, max_length=2000)
    enabled = models.BooleanField("on", default=True)
    # What models and tokens did to the draft since it was last published. See its module.
    machine_edits = ExactJSONField(default=dict)

    class Meta(Shareable.Meta):
        abstract = True

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.pk}"

    @property
    def has_unpublished_changes(self) -> bool:
        return self.published is None or self.published.definition() != self.definition()

    @property
    def drafted_by(self) -> list[str]:
        """The models and tokens that wrote to the draft, in words."""
        return list(self.machine_edits.get("writers", ()))

    @property
    def has_tests(self) -> bool:
        return False

    @property
    def machine_edits_of_copy(self) -> dict[str, Any]:
        """A copy of what a machine wrote is reviewed like the original."""
        return {"writers": self.drafted_by} if self.drafted_by else {}

    def check_draft(self) -> None:
        """Raises `Refused` if the draft cannot be published."""


class BaseVersion(Record, Defined):
    """A copy of a draft that never changes."""

    # None for a copy that only a preview or a test ran.
    number = models.PositiveIntegerField(null=True)
    # None when the operator published it.
    author = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")

    class Meta:
        abstract = True
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"Version {self.number}" if self.number else "Draft"

    def compared_parts(self) -> dict[str, Any]:
        """What the Versions tab compares, by the names that it shows."""
        names = {"model_id": "model", "output_schema": "output schema"}
        return {names.get(name, name): value for name, value in self.definition().items()}
