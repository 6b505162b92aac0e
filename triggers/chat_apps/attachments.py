"""Downloading a message's files, and quoting what it forwards."""

from collections.abc import Sequence
from dataclasses import replace

from approvals.public_links import redact_link_tokens_in_json
from core.web.uploads import File
from triggers.chat_apps.adapter import ChatAppError, Message
from triggers.chat_apps.bots import note_problem
from triggers.chat_apps.models import Bot, ChatThread
from triggers.chat_apps.work_queue import THREAD_LEASE
from triggers.firing.inputs import FORWARDED

MAX_FILES = 10
MAX_BYTES = 20_000_000


def download_files(thread: ChatThread, message: Message) -> tuple[Message, list[File]]:
    """The message, with a note of any files that could not be downloaded, and the others."""
    bot, room, files, missing = thread.bot, MAX_BYTES, [], []
    for number, each in enumerate(message.files):
        content = None
        if number < MAX_FILES:
            THREAD_LEASE.renew(thread)
            try:
                each = bot.app.describe_file(bot, each)
                THREAD_LEASE.renew(thread)
                content = bot.app.download(bot, each, room)
            except ChatAppError as error:
                note_problem(bot, error)
        if content is None:
            missing.append(each["name"])
        else:
            files.append(File(each["name"], content))
            room -= len(content)
    text = add_missing_files_note(bot, message.text, missing) or (
        "See what I attached." if files else ""
    )
    return replace(message, text=text), files


def add_missing_files_note(bot: Bot, text: str, names: Sequence[str]) -> str:
    note = f"(Attached in {bot.app.label}, where you cannot open it: {', '.join(names)})"
    return f"{text}\n\n{note}".strip() if names else text


def add_forwarded_quote(text: str, forwarded: str, author: str = "") -> str:
    """Quoted, so that the agent does not take it for the sender's own words."""
    # Someone may forward a request for approval, whose link no model may see.
    quoted = "\n".join(
        f"> {line}" for line in redact_link_tokens_in_json(forwarded).strip().splitlines()
    )
    source = f" from {' '.join(author.split())}" if author else ""
    return f"{text}\n\n{FORWARDED}{source})\n{quoted}".strip() if quoted else text
