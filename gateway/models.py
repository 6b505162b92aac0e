from django.db import models

from accounts.models import Member
from core.db.fields import ExactJSONField

# The surface of the gateway's calls, and the first part of their jobs' names.
GATEWAY = "gateway"


class SlowWrite(models.Model):
    """A write whose caller may give up waiting. It is deleted once a caller has its result."""

    # Of the request that makes the call.
    job = models.CharField(max_length=80, primary_key=True)
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, db_index=True)
    # The request that is to get the result: its job, and what its cancellation would name.
    waiting_job = models.CharField(max_length=80)
    waiting_request = models.CharField(max_length=64)
    abandoned = models.BooleanField(default=False)
    leased_until = models.DateTimeField()
    # Once it has ended, as in a ToolCall.
    status = models.CharField(max_length=10, blank=True)
    wire_result = ExactJSONField(null=True)

    def __str__(self) -> str:
        return self.job
