from django.db import models

from accounts.models import Member
from core.db.fields import ExactJSONField, Record
from runs.models import Run
from triggers.models import Trigger

MAX_ID_LENGTH = 200


class OutsideCaller(Record):
    """Links an issuer and a subject on one channel to the member that their tasks run as."""

    trigger = models.ForeignKey(
        Trigger, models.CASCADE, related_name="outside_callers", db_index=False
    )
    member = models.OneToOneField(Member, models.CASCADE, related_name="+")
    # Of the issuer and the subject exactly. The two columns below are for showing.
    digest = models.CharField(max_length=64)
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=500)
    last_call_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-last_call_at"]
        constraints = [models.UniqueConstraint(fields=["trigger", "digest"], name="one_caller")]

    def __str__(self) -> str:
        return str(self.member)


class Exchange(models.Model):
    """A run's A2A context id and message history."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="a2a")
    context_id = models.CharField(max_length=MAX_ID_LENGTH)
    # The caller's message, then each question and its answer: {"id", "role", "text"}.
    history = ExactJSONField(default=list)
