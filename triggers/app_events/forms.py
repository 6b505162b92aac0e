import re
from contextlib import suppress
from functools import partial
from typing import Any

from django import forms
from django.urls import reverse

from accounts.models import Member
from core.errors import Refused
from tools.catalog import PROVIDERS
from triggers.app_events.events import read_filter, read_path, read_template
from triggers.app_events.polled_tool import find_pollable_tool, is_pollable, require_server
from triggers.firing.inputs import published_definition
from triggers.kinds import SettingsForm
from triggers.pages.setting_fields import ListField, ParsedField, ValuesField, message_field

MAX_MINUTES = 7 * 24 * 60


def _read_type(typed: str) -> str:
    name = "_".join(typed.lower().split())
    if not re.fullmatch(r"[a-z0-9_]{1,100}(\.[a-z0-9_-]{1,100})?", name):
        raise forms.ValidationError(f"“{typed}” is not the name of an event.")
    return name


class EventForm(SettingsForm):
    """Adds what every app has: a filter, and what a run is given."""

    example_filter: str
    example_reference: str

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["filter"] = ParsedField(
            read_filter,
            label="Only if (optional)",
            help_text=f"A JMESPath condition, such as {self.example_filter}",
            required=False,
        )
        reference = f"{{{{ {self.example_reference} }}}}"
        if self.trigger.agent_id:
            self.fields["message"] = message_field(
                read_template,
                label="Message (optional)",
                help_text="The agent gets this, followed by the whole event. With references, "
                f"such as {reference}, it gets only what they name.",
                required=False,
            )
            return
        inputs = {
            name: {"type": "string"} if schema.get("type") == "string" else {}
            for name, schema in published_definition(self.trigger).inputs.items()
        }
        self.fields["inputs"] = ValuesField(
            {"type": "object", "properties": inputs, "additionalProperties": False},
            label="The workflow’s inputs",
            help_text=f"A fixed value, or a reference such as {reference}. "
            "One that is left empty gets the event’s field of the same name.",
        )

    def clean_inputs(self) -> Any:
        try:
            return read_template(self.cleaned_data["inputs"])
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None


class GitHubForm(EventForm):
    example_filter = "event.repository.name == 'website'"
    example_reference = "event.issue.title"

    events = ListField(
        _read_type,
        label="Events",
        help_text="One on each line, such as push or issues.opened. Left empty, all that are sent.",
    )


class SlackEventsForm(EventForm):
    example_filter = "event.reaction == 'ticket'"
    example_reference = "event.text"

    events = ListField(
        _read_type,
        label="Events",
        help_text="One on each line, such as reaction_added. Left empty, all that are sent.",
    )
    bots = forms.BooleanField(
        label="Also run on what bots post",
        help_text="A run that posts to Slack could then start the next one, and so on.",
        required=False,
        initial=False,
    )


def tool_fields(member: Member, name: str) -> dict[str, forms.Field]:
    """The fields that depend on which tool is chosen."""
    schema: dict[str, Any] = {"type": "object"}
    choices = [("", "Default (any)")]
    with suppress(Refused):
        connections = require_server(member, name).connections.restrict(member)
        choices += [(each.slug, each.name) for each in connections]
        if tool := find_pollable_tool(member, name):
            schema = tool.input_schema
    return {
        "connection": forms.ChoiceField(choices=choices, label="Connection", required=False),
        "arguments": ValuesField(schema, label="The tool’s arguments"),
    }


def _read_tool(member: Member, name: str) -> str:
    find_pollable_tool(member, name)
    return name


class PollForm(EventForm):
    template_name = "triggers/app_events/poll_form.html"
    example_filter = "event.status == 'open'"
    example_reference = "event.title"

    minutes = forms.IntegerField(
        label="Minutes between checks", min_value=1, max_value=MAX_MINUTES, initial=5
    )
    items = ParsedField(
        read_path,
        label="Where the list is (optional)",
        help_text="Such as data.issues. Needed only if the result is not plainly one list.",
        required=False,
    )
    item_key = ParsedField(
        read_path,
        label="Key",
        help_text="The field that tells items apart. With [id, updated_at], a change counts too.",
        initial="id",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        member = self.trigger.creator
        groups = [
            (toolset.name, [(tool.name, tool.title) for tool in toolset.tools if is_pollable(tool)])
            for toolset in PROVIDERS["server"].toolsets(member, None)
        ]
        refresh = {
            "hx-get": reverse("app_events:tool_fields"),
            "hx-target": "#tool-fields",
            "hx-swap": "innerHTML",
        }
        choices = [("", "Choose a tool"), *(group for group in groups if group[1])]
        tool = ParsedField(
            partial(_read_tool, member),
            label="Tool",
            help_text="Only tools that their server marks read-only and that need no approval.",
            widget=forms.Select(refresh, choices),
        )
        chosen = str((self.data if self.is_bound else self.initial).get("tool") or "").strip()
        self.fields = {"tool": tool, **tool_fields(member, chosen), **self.fields}
