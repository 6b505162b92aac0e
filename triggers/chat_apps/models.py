import json
from typing import Any

from django.db import models
from django.db.models import Q

from accounts.models import Member, Organization
from agents.models import Agent
from approvals.models import Pause
from core.db.fields import ExactJSONField, Record
from core.json_values import digest
from core.secrets import SealedField, unseal
from core.web.links import public_url
from runs.models import Conversation, Run
from triggers.chat_apps.adapter import APPS, ChatApp
from triggers.models import Trigger


class Bot(Record):
    """Dedicated if it has a trigger, which then holds its switch, settings and secrets."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="bots")
    app_name = models.CharField(max_length=20)
    trigger = models.OneToOneField(Trigger, models.CASCADE, null=True, related_name="bot")
    enabled = models.BooleanField(default=True)
    shared_settings = ExactJSONField(default=dict)
    sealed_secrets = SealedField()

    # What the app said of the settings and secrets whose digest is `identified`.
    identified = models.CharField(max_length=64, blank=True)
    workspace = models.TextField(blank=True)
    workspace_name = models.TextField(blank=True)
    bot_user = models.TextField(blank=True)

    heard_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)
    problem_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "app_name"], condition=Q(trigger=None), name="shared_bot"
            )
        ]

    def __str__(self) -> str:
        return self.trigger.name if self.trigger else f"Shared {self.app.label} bot"

    @property
    def app(self) -> "ChatApp[Bot]":
        return APPS[self.app_name]

    @property
    def is_on(self) -> bool:
        return self.trigger.is_on if self.trigger else self.enabled

    @property
    def settings(self) -> dict[str, Any]:
        return self.trigger.settings if self.trigger else self.shared_settings

    @property
    def asks_starter(self) -> bool:
        """Whether someone else's reply in a thread waits until its starter allows that person."""
        return self.trigger is None and not self.settings.get("others_unasked")

    @property
    def endpoint(self) -> str:
        """Where the app is to send its requests."""
        if self.trigger:
            return self.trigger.public_url(f"{self.app_name}:dedicated")
        return public_url(f"{self.app_name}:shared", self.organization.slug)

    @property
    def fingerprint(self) -> str:
        """Changes whenever its settings or secrets do."""
        return digest(self.settings, (self.trigger or self).sealed_secrets)

    def secrets(self) -> dict[str, str]:
        if self.trigger:
            return self.trigger.secrets()
        return json.loads(unseal(self.sealed_secrets) or "{}")


class ChatAccount(Record):
    """A person in a chat app, whom a member has confirmed to be themself."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="chat_accounts", db_index=False)
    app_name = models.CharField(max_length=20)
    workspace = models.TextField()
    person_id = models.TextField()
    name = models.TextField()

    class Meta:
        ordering = ["created_at"]
        constraints = [
            models.UniqueConstraint(
                fields=["member", "app_name", "workspace", "person_id"], name="chat_account"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.app.label})"

    @property
    def app(self) -> "ChatApp[Bot]":
        return APPS[self.app_name]

    @property
    def organization_id(self) -> Any:
        return self.member.organization_id


class ChatThread(Record):
    """A direct chat, a Slack thread or a Teams conversation. One worker at a time has it."""

    bot = models.ForeignKey(Bot, models.CASCADE, related_name="threads", db_index=False)
    key = models.CharField(max_length=64)
    address = ExactJSONField(default=dict)
    is_direct = models.BooleanField()
    active_at = models.DateTimeField()
    # The app's id of the first person whom the bot served here.
    initiator = models.TextField(blank=True)
    # The member whom a direct chat is with, for an app whose directory cannot be searched.
    partner = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")

    # On a shared bot.
    run_as = models.ForeignKey(Member, models.CASCADE, null=True, related_name="+")
    agent = models.ForeignKey(Agent, models.SET_NULL, null=True, related_name="+")
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="+")
    owes_notice = models.BooleanField(default=False)  # of whose accounts it uses
    held = ExactJSONField(default=list)  # messages that wait until an agent is chosen
    # Whether its starter allowed each other person, by the app's id of them.
    repliers = ExactJSONField(default=dict)
    # On a dedicated bot: how often each participant has started over.
    restarts = ExactJSONField(default=dict)

    lease = models.UUIDField(null=True)
    # When a worker may take it: at once, when a lease lapses, or after a wait. Empty when idle.
    due_at = models.DateTimeField(null=True, db_index=True)
    has_new_work = models.BooleanField(default=False)  # since its last claim
    failures = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["bot", "key"], name="chat_thread_key")]


class Incoming(models.Model):
    """A message or a click. Once handled it is emptied, and only stands in the way of repeats."""

    thread = models.ForeignKey(ChatThread, models.CASCADE, related_name="incoming", db_index=False)
    key = models.CharField(max_length=64)
    is_click = models.BooleanField()
    content = ExactJSONField(null=True)
    # The request to the thread's starter that this message waits on.
    pause = models.ForeignKey(Pause, models.CASCADE, null=True, related_name="+")
    sent_at = models.DateTimeField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering = ["sent_at", "pk"]
        constraints = [models.UniqueConstraint(fields=["thread", "key"], name="incoming_key")]


class Reply(models.Model):
    """A run whose timeline has not all been turned into posts yet."""

    thread = models.ForeignKey(ChatThread, models.CASCADE, related_name="replies")
    run = models.OneToOneField(Run, models.CASCADE, related_name="+")
    asker = models.TextField()  # the app's id of the person whose message it answers
    asker_member = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    # Event numbers: the last that was read, and that of the last item that was posted.
    seen = models.PositiveIntegerField(default=0)
    posted = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["pk"]


class Post(Record):
    """A message of the bot. A card is drawn when it is sent, and again once it is settled."""

    class Kind(models.TextChoices):
        TEXT = "text"
        PAUSE = "pause"
        PAUSE_LINK = "pause_link"  # the pause, to be decided in Pinkfish
        PAUSE_NOTE = "pause_note"  # only that the run waits for someone else
        AGENTS = "agents"

    class State(models.TextChoices):
        UNSENT = "unsent"
        OPEN = "open"
        DONE = "done"

    thread = models.ForeignKey(ChatThread, models.CASCADE, related_name="posts", db_index=False)
    position = models.PositiveIntegerField()
    kind = models.CharField(max_length=12, choices=Kind)
    state = models.CharField(max_length=10, choices=State, default=State.UNSENT)
    # If set, it goes to this member alone.
    recipient = models.ForeignKey(Member, models.CASCADE, null=True, related_name="+")
    text = models.TextField(blank=True)  # the message, or how a list of agents was settled
    pause = models.ForeignKey(Pause, models.CASCADE, null=True, related_name="+")
    asker = models.TextField(blank=True)
    agents = ExactJSONField(default=list)  # each has an id and a name
    # Set before sending, so that after a crash the post is looked for rather than repeated.
    tried_at = models.DateTimeField(null=True)
    sent = ExactJSONField(null=True)

    class Meta:
        ordering = ["position"]
        indexes = [models.Index(fields=["thread", "position"])]
