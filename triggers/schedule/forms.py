from typing import Any

from django import forms

from triggers.firing.inputs import published_definition
from triggers.kinds import SettingsForm
from triggers.pages.setting_fields import ParsedField, ValuesField, message_field
from triggers.schedule.cron import parse_cron, parse_zone, zone_names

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
