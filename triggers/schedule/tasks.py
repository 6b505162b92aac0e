"""Keeping a schedule's next time, and firing when it has come."""

import logging
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from core.background import every
from core.errors import Refused
from triggers.firing.inputs import filter_declared_inputs
from triggers.firing.start import fire
from triggers.lifecycle.state import lock_trigger
from triggers.models import Trigger
from triggers.review.accepted_versions import accept_own_versions
from triggers.schedule.cron import times_after
from triggers.schedule.models import Alarm

logger = logging.getLogger(__name__)


def fixed_inputs(trigger: Trigger) -> dict[str, Any]:
    if trigger.agent_id:
        return {"message": trigger.settings["message"]}
    return filter_declared_inputs(trigger, trigger.settings["inputs"])


def update_next_run(trigger: Trigger) -> None:
    """Store the next time while it is on. Times count from now, so a pause is never caught up."""
    rule = f"{trigger.settings['cron']} {trigger.settings['timezone']}"
    alarms = Alarm.objects.filter(trigger=trigger)
    if trigger.is_on and alarms.filter(rule=rule).exists():
        return
    alarms.delete()
    if trigger.is_on:
        Alarm.objects.create(trigger=trigger, rule=rule, due_at=_next_time(trigger, timezone.now()))


@transaction.atomic
def fire_if_due(trigger: Trigger) -> None:
    """Fire and store the next time in one transaction. All times that were missed make one run."""
    lock_trigger(trigger)
    now = timezone.now()
    due = Alarm.objects.filter(trigger=trigger, due_at__lte=now)
    if not due.update(due_at=_next_time(trigger, now)):
        return
    with suppress(Refused):  # its creator has been told why
        accept_own_versions(trigger)
        fire(trigger, fixed_inputs(trigger))


def _next_time(trigger: Trigger, moment: datetime) -> datetime:
    return next(times_after(trigger.settings["cron"], trigger.settings["timezone"], moment))


@every(seconds=5)
def fire_schedules() -> None:
    for trigger in Trigger.objects.filter(alarm__due_at__lte=timezone.now()):
        try:
            fire_if_due(trigger)
        except Exception:
            # It stays due, and must not hold up the schedules behind it.
            logger.exception("The schedule %s could not fire", trigger.pk)
