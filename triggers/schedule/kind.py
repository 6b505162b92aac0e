from collections.abc import Collection
from typing import Any

from django.utils import timezone

from accounts.models import Member
from core.errors import Refused
from runs.models import Surface
from triggers.firing.inputs import published_definition
from triggers.kinds import Kind, register
from triggers.models import Trigger
from triggers.schedule.cron import describe_schedule
from triggers.schedule.forms import ScheduleForm
from triggers.schedule.next_run import fixed_inputs, update_next_run
from workflows.definition import BadInputs, validate_inputs


@register
class Schedule(Kind):
    name = "schedule"
    label = "Schedule"
    description = "At set times, such as every weekday at 9:00."
    surface = Surface.SCHEDULE
    icon = "clock"
    form = ScheduleForm
    panel = "triggers/schedule/panel.html"

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        return describe_schedule(
            trigger.settings["cron"], trigger.settings["timezone"], timezone.now()
        )

    def caller_inputs(self, trigger: Trigger, declared: Collection[str]) -> Collection[str]:
        return ()

    def sample_inputs(self, trigger: Trigger) -> dict[str, Any]:
        return fixed_inputs(trigger)

    def check(self, trigger: Trigger) -> None:
        if not trigger.workflow:
            return
        definition, fixed = published_definition(trigger), trigger.settings["inputs"]
        try:
            validate_inputs(definition, {n: fixed[n] for n in fixed if n in definition.inputs})
        except BadInputs as error:
            raise Refused(f"Change the schedule’s inputs first. {error}") from None

    def changed(self, trigger: Trigger) -> None:
        update_next_run(trigger)
