from django.db import models

from accounts.models.people import Organization
from core.db.fields import ExactJSONField


class AuditEntry(models.Model):
    """Who changed what. It holds names rather than references, so it outlives both."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    created_at = models.DateTimeField("time", auto_now_add=True)
    actor = models.CharField(max_length=254)
    action = models.CharField(max_length=60)
    target_id = models.CharField(max_length=64)
    target = models.CharField(max_length=254)
    details = ExactJSONField(default=dict)
    # Its place in the audit feed, from when that first meets it.
    feed_position = models.BigIntegerField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["organization", "-id"]),
            models.Index(fields=["organization", "feed_position", "created_at"]),
        ]
        verbose_name_plural = "audit log"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.target}"
