import uuid
from dataclasses import replace

from django.conf import settings
from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Shareable
from core.db.fields import ExactJSONField
from runs.models import Run
from tools.calls.context import CallContext
from tools.catalog import Tool, available_tools
from tools.selection import Selection

# The surface of the gateway's calls, and the first part of their jobs' names.
GATEWAY = "gateway"
# The address at which clients find tools, and draft with a token of scope `build`.
SIDEKICK = "pinkfish-sidekick"
# A tool set's address is this and its slug. A server's is a slug alone, which may be "sets".
SETS = "sets/"


class ToolSet(Shareable):
    """A choice of tools, workflows and agents. Run on it gives the list, and none of them."""

    description = models.TextField(blank=True, max_length=2000)
    tools = ExactJSONField(default=dict, blank=True)

    class Meta(Shareable.Meta):
        verbose_name = "tool set"

    @property
    def key(self) -> str:
        return f"toolset:{self.pk}"

    @property
    def selection(self) -> Selection:
        return replace(Selection.from_json(self.tools), exact=True)

    @property
    def address(self) -> str:
        return f"{settings.PINKFISH_URL}/{SETS}{self.slug}"

    def tools_for(self, member: Member) -> list[Tool]:
        """Those of its tools that `member` may use."""
        return available_tools(CallContext(member, GATEWAY, "", "", tool_set=self.selection))


class ToolSetUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(ToolSet, models.CASCADE, related_name="user_grants")


class ToolSetGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(ToolSet, models.CASCADE, related_name="group_grants")


class PendingRun(models.Model):
    """A run that a gateway call started. It is deleted once a caller has heard how it ended."""

    digest = models.CharField(max_length=64, primary_key=True)
    run = models.OneToOneField(Run, models.CASCADE, related_name="+")
    # What a cancellation of the latest request for it would name. Blank once it is cancelled.
    waiting_request = models.CharField(max_length=64, blank=True)
    # Whether a caller was told to make the call again.
    is_expected_back = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.digest


class RelayedQuestion(models.Model):
    """What a server asks a caller in one round of a call that some process holds open."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    # The name under which that process renews the lease.
    job = models.CharField(max_length=80, db_index=True)
    # From 2026-07-28: a digest of the request, which the one that answers must repeat.
    subject = models.CharField(max_length=64, blank=True)
    questions = ExactJSONField()
    answers = ExactJSONField(null=True)
    # From 2026-07-28: the JSON-RPC message for the request that answers.
    reply = ExactJSONField(null=True)
    leased_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.job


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
