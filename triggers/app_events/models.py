from django.db import models

from core.db.fields import ExactJSONField
from triggers.models import Trigger


class Poll(models.Model):
    """One trigger's polling state: when it is due, and which items it has seen."""

    trigger = models.OneToOneField(Trigger, models.CASCADE, related_name="poll")
    # A digest of who asks which tool for what. Keys mean something only within one source.
    source = models.CharField(max_length=64)
    # The pick. A bare id, so that deleting the connection is an error and not a step down.
    connection_id = models.UUIDField(null=True)
    # Empty while the trigger is not on.
    due_at = models.DateTimeField(null=True, db_index=True)
    # Digests of the items' keys, the longest unseen first. Empty until the first answer.
    seen = ExactJSONField(null=True)

    checked_at = models.DateTimeField(null=True)
    item_count = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)
