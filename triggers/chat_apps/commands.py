"""The few messages that are meant for the bot rather than the agent."""

STOP, NEW_CHAT, SWITCH_AGENT = "stop", "new chat", "switch agent"
STARTED_OVER = "This is a new chat."
NOTHING_TO_STOP = "Nothing is running."
WHAT_TO_WRITE = "Write a message for the agent. You can also say “stop” or “new chat”."


def as_command(text: str) -> str:
    return " ".join(text[:100].casefold().split()).rstrip(".!")


def is_command(text: str) -> bool:
    return as_command(text) in (STOP, NEW_CHAT, SWITCH_AGENT)
