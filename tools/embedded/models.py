from django.db import models

from accounts.models import Member, Organization
from core.db.fields import Record

MAX_KEY_CHARACTERS = 100
# The participant of a call whose caller has only a key that others may hold too. It has no memory.
UNVERIFIED = "unverified"


class Memory(models.Model):
    """A note that one agent keeps about one person, across conversations."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    # Opaque here: the agent's toolset key, or empty for a caller outside any agent.
    agent = models.CharField(max_length=80, blank=True)
    # Who was talking, where many people run as one member.
    participant = models.TextField(blank=True)
    key = models.CharField(max_length=MAX_KEY_CHARACTERS)
    text = models.TextField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name_plural = "memories"
        constraints = [
            models.UniqueConstraint(
                fields=["member", "agent", "participant", "key"], name="memory_key"
            )
        ]


class AllowedDomain(Record):
    """A domain whose URLs and mail addresses an organization's agents may use without asking."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="allowed_domains")
    name = models.CharField("domain", max_length=253)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["organization", "name"], name="allowed_domain_name")
        ]

    def __str__(self) -> str:
        return self.name
