from collections.abc import Collection
from typing import Any

from django import forms
from django.utils import timezone

from accounts.models import Member
from core.errors import Refused
from runs.models import Surface
from triggers.firing.inputs import published_definition
from triggers.kinds import Kind, SettingsForm, register
from triggers.models import Trigger
from triggers.pages.setting_fields import ParsedField, ValuesField, message_field
from triggers.schedule.cron import describe_schedule, parse_cron, parse_zone, zone_names
from triggers.schedule.tasks import fixed_inputs, update_next_run
from workflows.definition import BadInputs, validate_inputs

# M and H stand for the minute and hour that the person chooses.
REPEATS = {
    "*/15 * * * *": "Every 15 minutes",
    "0 * * * *": "Every hour",
    "M H * * *": "Every day",
    "M H * * 1-5": "Every weekday",
    "M H * * 1": "Every Monday",
    "M H * * 5": "Every Friday",
    "M H 1 * *": "On the first day of the month",
    "M H L * *": "On the last day of the month",
}


class TimesForm(forms.Form):
    cron = ParsedField(
        parse_cron,
        label="Cron expression",
        help_text="Minute, hour, day of month, month and weekday.",
        widget=forms.TextInput({"spellcheck": "false", "autocomplete": "off"}),
    )
    timezone = ParsedField(
        parse_zone,
        label="Time zone",
        initial="UTC",
        widget=forms.TextInput({"list": "time-zones", "autocomplete": "off"}),
    )


class ScheduleForm(SettingsForm, TimesForm):
    template_name = "triggers/schedule/form.html"

    class Media:
        js = [forms.Script("triggers/schedule.js", type="module")]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.trigger.workflow:
            schema = published_definition(self.trigger).input_schema
            self.fields["inputs"] = ValuesField(schema, label="Inputs of every run")
        else:
            self.fields["message"] = message_field(
                label="Message", help_text="The agent gets it each time, in a new conversation."
            )

    def get_context(self) -> dict[str, Any]:
        return super().get_context() | {"repeats": REPEATS, "zones": zone_names()}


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
