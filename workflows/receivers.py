from typing import Any

from django.db.models.signals import pre_delete
from django.dispatch import receiver

from runs.models import Conversation
from workflows.models import StepRecord


@receiver(pre_delete, sender=Conversation)
def erase_step_records(instance: Conversation, **_: Any) -> None:
    """Its runs stay, but what their workflows held is the conversation's content."""
    StepRecord.objects.filter(run__conversation=instance).delete()
