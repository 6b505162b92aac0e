"""The dedicated bot: a trigger on one agent, where everyone runs as the agent's owner."""

from typing import Any, TypeVar

from accounts.models import Member
from agents.conversations import stop_conversation
from core.errors import Refused
from core.web.uploads import File
from triggers.chat_apps import commands
from triggers.chat_apps.adapter import APPS, ChatApp, Message
from triggers.chat_apps.decisions import answer_by_typing
from triggers.chat_apps.models import Bot, ChatThread
from triggers.chat_apps.people import Speaker
from triggers.chat_apps.posts import escape_markdown, queue_text
from triggers.firing.start import find_conversation, fire
from triggers.kinds import KINDS, Kind
from triggers.models import Trigger

A = TypeVar("A", bound=type[ChatApp[Bot]])


def register_app(app_class: A) -> A:
    """Gives the app its shared bot in the admin console, and its kind of trigger."""
    app = APPS[app_class.name] = app_class()
    KINDS[app.name] = DedicatedBot(app)
    return app_class


class DedicatedBot(Kind):
    icon = "chat"
    targets = ("agent",)
    is_channel = True
    attended = True
    panel = "chat_apps/panel.html"

    def __init__(self, app: ChatApp[Bot]) -> None:
        self.name = self.surface = app.name
        self.label = f"{app.label} bot"
        self.description = f"People talk to the agent in {app.label}, and it runs as you."
        self.form, self.secrets = app.form, app.secrets

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        bot = Bot.objects.get(trigger=trigger)
        return {"bot": bot, **bot.app.setup_context(bot)}

    def check(self, trigger: Trigger) -> None:
        bot = Bot.objects.get(trigger=trigger)
        bot.trigger = trigger
        bot.app.check(bot)

    def changed(self, trigger: Trigger) -> None:
        fields = {"organization_id": trigger.organization_id, "app_name": self.name}
        bot, _ = Bot.objects.get_or_create(trigger=trigger, defaults=fields)
        if not trigger.sealed_secrets:
            # As after a hand-over. What was left to say must not go out through another app.
            bot.threads.all().delete()


def handle_message(
    thread: ChatThread, speaker: Speaker, message: Message, files: list[File]
) -> None:
    trigger = thread.bot.trigger
    assert trigger
    # Each participant has a conversation of their own, also within one thread.
    restarts = thread.restarts.get(speaker.id, 0)
    key = f"{thread.pk} {speaker.id} {restarts}"
    conversation = find_conversation(trigger, key)
    thread.initiator = thread.initiator or speaker.id
    command = commands.normalize_command(message.text)
    if command == commands.STOP:
        commands.stop_runs(conversation)
    elif command == commands.NEW_CHAT:
        if conversation:
            stop_conversation(conversation)
        thread.restarts[speaker.id] = restarts + 1
        queue_text(thread, commands.STARTED_OVER)
    elif not message.text:
        queue_text(thread, commands.WHAT_TO_WRITE)
    elif files or not answer_by_typing(thread, speaker, message.text):
        _fire(thread, key, speaker, message, files)
    thread.save(update_fields=["initiator", "restarts"])


def _fire(
    thread: ChatThread, key: str, speaker: Speaker, message: Message, files: list[File]
) -> None:
    trigger = thread.bot.trigger
    assert trigger
    try:
        fired = fire(
            trigger,
            {"message": message.text},
            delivery=f"{message.thread} {message.id}",
            thread=key,
            participant=f"{trigger.kind}:{thread.bot.workspace}:{speaker.id}",
            started_by=speaker.label,
            files=files,
        )
    except Refused as refusal:
        # Not raised on, which would roll back its line in the trigger's history.
        return queue_text(thread, escape_markdown(str(refusal)))
    if fired.is_new:
        thread.replies.create(run=fired.run, asker=speaker.id, asker_member=speaker.member)
