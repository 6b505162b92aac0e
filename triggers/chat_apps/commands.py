"""The few messages that are meant for the bot rather than the agent."""

from agents.conversations import stop_conversation
from core.errors import Refused
from runs.models import Conversation

ALL = STOP, NEW_CHAT, SWITCH_AGENT = "stop", "new chat", "switch agent"
STARTED_OVER = "This is a new chat."
WHAT_TO_WRITE = "Write a message for the agent. You can also say “stop” or “new chat”."


def normalize_command(text: str) -> str:
    return " ".join(text[:100].casefold().split()).rstrip(".!")


def stop_runs(conversation: Conversation | None) -> None:
    if not (conversation and conversation.runs.unfinished()):
        raise Refused("Nothing is running.")
    stop_conversation(conversation)
