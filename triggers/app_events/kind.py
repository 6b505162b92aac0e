from collections.abc import Collection
from contextlib import suppress
from typing import Any

from accounts.models import Member
from connections.models import Connection
from connections.resolver import Resolution, resolve
from core.errors import Refused
from runs.models import Surface
from tools.catalog import Tool
from triggers.app_events.events import Event, inputs_from_event, run_inputs
from triggers.app_events.forms import GitHubForm, PollForm, SlackEventsForm
from triggers.app_events.models import Poll
from triggers.app_events.polled_tool import (
    choose_connection,
    find_pollable_tool,
    require_pollable_tool,
)
from triggers.app_events.polling import sync_poll
from triggers.firing.inputs import filter_declared_inputs
from triggers.kinds import Kind, Secret, register
from triggers.models import Trigger


class AppEvents(Kind):
    surface = Surface.APP_EVENT
    route = "app_events:receive"
    sample: Event

    def caller_inputs(self, trigger: Trigger, declared: Collection[str]) -> Collection[str]:
        return inputs_from_event(trigger, declared)

    def sample_inputs(self, trigger: Trigger) -> dict[str, Any]:
        with suppress(Refused):
            return run_inputs(trigger, self.sample)[0]
        # A reference names something that the sample lacks, so the person fills it in.
        written = trigger.settings.get("inputs") or {"message": trigger.settings.get("message")}
        return filter_declared_inputs(trigger, written)


@register
class GitHub(AppEvents):
    name = "github"
    label = "GitHub event"
    description = "When something happens in a repository, such as a new issue."
    icon = "code"
    form = GitHubForm
    secrets = {
        "signing_secret": Secret(
            "Webhook secret", "A long random text. Enter the same one at GitHub."
        )
    }
    panel = "triggers/app_events/github.html"
    sample = Event(
        "issues.opened",
        {
            "action": "opened",
            "issue": {"number": 1, "title": "A test", "body": "This issue tests the trigger."},
            "repository": {"name": "website", "full_name": "example/website"},
            "sender": {"login": "example"},
        },
    )


@register
class SlackEvents(AppEvents):
    name = "slack_events"
    label = "Slack event"
    description = "When something happens in Slack, such as a reaction. It posts no reply."
    icon = "chat"
    form = SlackEventsForm
    secrets = {
        "signing_secret": Secret("Signing secret", "From your Slack app’s Basic Information.")
    }
    panel = "triggers/app_events/slack.html"
    sample = Event(
        "message",
        {
            "type": "message",
            "channel": "C0000000000",
            "user": "U0000000000",
            "text": "This message tests the trigger.",
            "ts": "1700000000.000100",
        },
    )


@register
class Polling(AppEvents):
    name = "poll"
    label = "New items in an app"
    description = "Asks a read-only tool every few minutes, and starts a run for each new item."
    icon = "refresh"
    form = PollForm
    panel = "triggers/app_events/poll.html"
    sample = Event("new item", {"id": "1", "title": "A test"})

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        poll = Poll.objects.filter(trigger=trigger).defer("seen").first()
        pick = poll.connection_id if poll else None
        picked = Connection.objects.filter(pk=pick).first() if pick else None
        return {"poll": poll, "poll_connection": picked}

    def own_calls(self, trigger: Trigger) -> list[tuple[Tool, Resolution]]:
        try:
            tool = require_pollable_tool(trigger.creator, trigger.settings["tool"])
        except Refused:
            return []
        assert tool.server
        picks = Poll.objects.filter(trigger=trigger).values_list("connection_id", flat=True)
        chosen = tool.server.connections.filter(slug=trigger.settings["connection"])
        pick = picks.first() or chosen.values_list("pk", flat=True).first()
        return [(tool, resolve(trigger.creator, tool.server, pick=str(pick) if pick else None))]

    def check(self, trigger: Trigger) -> None:
        find_pollable_tool(trigger.creator, trigger.settings["tool"])
        # A pick that is on record stands, whatever has been shared since.
        if not Poll.objects.filter(trigger=trigger).exists():
            choose_connection(trigger)

    def changed(self, trigger: Trigger) -> None:
        sync_poll(trigger)
