from django.db import models

from triggers.chat_apps.models import Bot


class Socket(models.Model):
    """Which process holds a bot's Socket Mode connection, so that only one does."""

    bot = models.OneToOneField(Bot, models.CASCADE, primary_key=True, related_name="+")
    lease = models.UUIDField(null=True)
    due_at = models.DateTimeField()  # when any process may open it
