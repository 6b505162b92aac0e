import json
import re
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Member, Organization, Shareable
from accounts.models.shareable import ShareableQuerySet
from agents.models import Agent
from approvals.models import Pause
from core.db.fields import ExactJSONField, Record
from core.secrets import SealedField, unseal
from core.slugs import SlugField
from core.web.links import public_url
from runs.models import Conversation, Run
from workflows.models import Target, Workflow


class IdentityProvider(Record):
    """An issuer of tokens that the organization trusts to say who a caller is."""

    organization = models.ForeignKey(
        Organization, models.CASCADE, related_name="identity_providers"
    )
    slug = SlugField()
    name = models.CharField(max_length=100)
    issuer = models.CharField(max_length=500, help_text="A token’s “iss” claim, exactly.")
    audience = models.CharField(max_length=500, help_text="What a token’s “aud” claim must name.")
    jwks_url = models.CharField(
        "JWKS address", max_length=1000, help_text="Where the provider publishes its public keys."
    )

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["organization", "slug"], name="identity_provider_slug")
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        # Whoever can change the keys on their way can be any caller.
        if self.jwks_url and not re.match(
            r"https://\S+$|http://(localhost|127\.0\.0\.1)(:\d+)?/", self.jwks_url
        ):
            raise ValidationError({"jwks_url": "Enter an address that starts with https://."})


class TriggerQuerySet(ShareableQuerySet["Trigger"]):
    def with_notice(self) -> "TriggerQuerySet":
        return self.exclude(notice="")


class Trigger(Shareable):
    """Starts an agent or a workflow from outside. Its runs use the accounts of its owner."""

    class State(models.TextChoices):
        OFF = "off"  # only its creator can switch it on
        ON = "on"
        PAUSED = "paused"
        STOPPED = "stopped"  # by Pinkfish, for `reason`; only its creator can switch it on

    class Failure(models.TextChoices):
        RUN = "run"
        POLL = "poll"
        DELIVERY = "delivery"

    kind = models.CharField(max_length=20)
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, related_name="triggers")
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, related_name="triggers")
    state = models.CharField(max_length=10, choices=State, default=State.OFF)
    reason = models.TextField(blank=True)
    # An admin's switch, which neither its creator nor a manager can override.
    enabled = models.BooleanField("on", default=True)

    settings = ExactJSONField(default=dict)
    sealed_secrets = SealedField()
    key_hash = models.CharField(max_length=64, blank=True, editable=False)
    # The hashes of keys that ended with a member's deactivation, and may not be set again.
    revoked_keys = ExactJSONField(default=list)
    key_issued_at = models.DateTimeField(null=True, blank=True, editable=False)
    # If set, each caller must present a token from it.
    identity_provider = models.ForeignKey(
        IdentityProvider, models.RESTRICT, null=True, related_name="triggers"
    )

    # Addresses of people, who need no login, that get its runs' public approval links.
    send_links_to = ExactJSONField(default=list, blank=True)

    # Who gets its runs' output: lists of recipients under "mail" or a chat app's name.
    deliver_to = ExactJSONField(default=dict, blank=True)

    # What its creator agreed to: version ids by toolset key, connection ids by server id,
    # and the ids of findings of the unsafe-input check.
    versions = ExactJSONField(default=dict)
    picks = ExactJSONField(default=dict)
    accepted_findings = ExactJSONField(default=list)

    # Something that its creator has not seen yet.
    notice = models.TextField(blank=True)
    # By `Failure`, the latest notice of each thing that has not worked since it failed.
    failures = ExactJSONField(default=dict, blank=True)

    objects = TriggerQuerySet.as_manager()  # type: ignore[misc]

    class Meta(Shareable.Meta):
        constraints = [
            *Shareable.Meta.constraints,
            models.CheckConstraint(
                condition=models.Q(agent=None) ^ models.Q(workflow=None), name="trigger_target"
            ),
        ]

    @property
    def creator(self) -> Member:
        assert self.owner
        return self.owner

    @property
    def target(self) -> Target:
        target = self.agent or self.workflow
        assert target
        return target

    @property
    def is_on(self) -> bool:
        return self.enabled and self.state == self.State.ON

    @property
    def awaits_creator(self) -> bool:
        """Whether only its creator can start it, by agreeing to what it runs."""
        return self.state in (self.State.OFF, self.State.STOPPED) or not self.versions

    def public_url(self, route: str, *more: object) -> str:
        return public_url(route, self.organization.slug, self.slug, *more)

    def save_changes(self, wanted: dict[str, Any]) -> list[str]:
        """Set and save those fields that differ. Returns their names."""
        changed = [name for name, value in wanted.items() if getattr(self, name) != value]
        for name in changed:
            setattr(self, name, wanted[name])
        self.save(update_fields=changed)
        return changed

    def secrets(self) -> dict[str, str]:
        return json.loads(unseal(self.sealed_secrets) or "{}")


class TriggerUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Trigger, models.CASCADE, related_name="user_grants")


class TriggerGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Trigger, models.CASCADE, related_name="group_grants")


class Firing(Record):
    """A line of a trigger's history: a run, or why there was none."""

    trigger = models.ForeignKey(Trigger, models.CASCADE, related_name="firings", db_index=False)
    run = models.OneToOneField(Run, models.CASCADE, null=True, related_name="firing")
    refusal = models.TextField(blank=True)
    started_by = models.CharField(max_length=320)
    by_hand = models.BooleanField(default=False)
    # A digest of who may read the run from outside. Empty when nobody may.
    caller = models.CharField(max_length=64, blank=True)
    # A digest of the caller and their delivery id.
    delivery = models.CharField(max_length=64, blank=True)

    class Meta:
        ordering = ["-created_at"]
        indexes = [models.Index(fields=["trigger", "-created_at"])]
        constraints = [
            models.UniqueConstraint(
                fields=["trigger", "delivery"],
                condition=~models.Q(delivery=""),
                name="firing_delivery",
            )
        ]


class EndedRun(models.Model):
    """A run has ended, and its trigger has yet to deliver its output or report its failure."""

    firing = models.ForeignKey(Firing, models.CASCADE, related_name="+")


class Delivery(Record):
    """A run's output on its way to one recipient, or a notice.

    A notice is for the sender of the run's mail or, with no run, for the creator.
    """

    MAIL = "mail"

    class State(models.TextChoices):
        SENDING = "sending"
        SENT = "sent"
        FAILED = "failed"

    trigger = models.ForeignKey(Trigger, models.CASCADE, related_name="deliveries")
    run = models.ForeignKey(
        Run, models.CASCADE, null=True, related_name="deliveries", db_index=False
    )
    notice = models.TextField(blank=True)
    way = models.CharField(max_length=20, default=MAIL)  # or a chat app's name
    recipient = models.CharField(max_length=500)

    state = models.CharField(max_length=10, choices=State, default=State.SENDING)
    problem = models.TextField(blank=True)
    parts_sent = models.PositiveIntegerField(default=0)
    # The next part may have gone out.
    in_doubt = models.BooleanField(default=False)
    tries = models.PositiveSmallIntegerField(default=0)
    lease = models.UUIDField(null=True)
    # When a worker may take it. Empty once it has ended.
    due_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        ordering = ["created_at"]
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(fields=["run", "way", "recipient"], name="delivery_once")
        ]


class SentLink(models.Model):
    """An approval's public link has been mailed to this address."""

    pause = models.ForeignKey(Pause, models.CASCADE, related_name="+", db_index=False)
    address = models.EmailField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pause", "address"], name="sent_link")]


class Thread(models.Model):
    """Links a caller's own key for a conversation to that conversation."""

    trigger = models.ForeignKey(Trigger, models.CASCADE, related_name="threads", db_index=False)
    # A digest of the caller and their key.
    key = models.CharField(max_length=64)
    conversation = models.OneToOneField(Conversation, models.CASCADE, related_name="thread")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trigger", "key"], name="thread_key")]
