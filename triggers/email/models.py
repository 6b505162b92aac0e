from django.db import models

from accounts.models import Member
from core.secrets import SealedField
from triggers.models import Trigger


class Mailbox(models.Model):
    """The part of a trigger's address before the @. Whoever knows it can start runs."""

    trigger = models.OneToOneField(Trigger, models.CASCADE, related_name="mailbox")
    # The trigger's creator when the name was made.
    made_for = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    sealed_name = SealedField()
