from django.db import models

from triggers.models import Trigger


class Alarm(models.Model):
    """A schedule's next time. It exists only while the trigger is on."""

    trigger = models.OneToOneField(Trigger, models.CASCADE, related_name="alarm")
    # The cron expression and zone that `due_at` follows.
    rule = models.TextField()
    due_at = models.DateTimeField(db_index=True)
