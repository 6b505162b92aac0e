import logging

from django.utils import timezone

from core.background import every
from triggers.models import Trigger
from triggers.schedule.next_run import fire_if_due

logger = logging.getLogger(__name__)


@every(seconds=5)
def fire_schedules() -> None:
    for trigger in Trigger.objects.filter(alarm__due_at__lte=timezone.now()):
        try:
            fire_if_due(trigger)
        except Exception:
            # It stays due, and must not hold up the schedules behind it.
            logger.exception("The schedule %s could not fire", trigger.pk)
