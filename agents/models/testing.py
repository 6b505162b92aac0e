"""An agent's test cases, and the conversations in which it ran on samples."""

from functools import cached_property

from django.db import models

from agents.models.agent import Agent
from agents.testing.cases import Case
from core.db.fields import ExactJSONField, Record


class StoredCase(Record):
    """Only its agent's managers see it. It belongs to no version."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="test_cases")
    position = models.PositiveIntegerField()
    content = ExactJSONField()

    class Meta:
        ordering = ["position"]
        verbose_name = "test case"

    def __str__(self) -> str:
        return self.case.title

    @cached_property
    def case(self) -> Case:
        return Case.model_validate(self.content)


class Trial(Record):
    """A conversation on samples. Like any other, its content is its member's alone."""

    conversation = models.OneToOneField("runs.Conversation", models.CASCADE, related_name="trial")
    script = ExactJSONField()
    # Opaque here: stands for all that its outcome depends on, so that it can be found again.
    # Empty if it is of no stored case.
    fingerprint = models.CharField(max_length=64, blank=True, db_index=True)
