"""Queuing what the bot has to say in a thread. The caller holds the thread."""

import re
from typing import Any

from django.db.models import Max

from core.db.fields import storable
from triggers.chat_apps.models import ChatThread, Post

MAX_REPLY_CHARACTERS = 60_000


def escape_markdown(text: str) -> str:
    """Markdown that shows `text` as it stands."""
    return re.sub(r"[\\`*_~\[\]<>&#|]", r"\\\g<0>", " ".join(text.split()))


def queue_text(thread: ChatThread, markdown: str) -> None:
    parts = thread.bot.app.parts(
        storable(_pop_accounts_notice(thread) + markdown[:MAX_REPLY_CHARACTERS])
    )
    if len(markdown) > MAX_REPLY_CHARACTERS:
        parts += thread.bot.app.parts("*The reply is too long for a chat, and is cut off here.*")
    for part in parts:
        _queue(thread, Post.Kind.TEXT, text=part)


def queue_card(thread: ChatThread, kind: str, **fields: Any) -> None:
    if thread.owes_notice and not fields.get("recipient"):
        queue_text(thread, "")
    _queue(thread, kind, **fields)


def _queue(thread: ChatThread, kind: str, **fields: Any) -> None:
    last = thread.posts.aggregate(last=Max("position"))["last"] or 0
    thread.posts.create(position=last + 1, kind=kind, **fields)


def _pop_accounts_notice(thread: ChatThread) -> str:
    if not (thread.owes_notice and thread.run_as):
        return ""
    thread.owes_notice = False
    thread.save(update_fields=["owes_notice"])
    name, email = thread.run_as.user.name, thread.run_as.email
    whose = escape_markdown(f"{name} ({email})" if name else email)
    if thread.bot.settings.get("initiator_only") or (thread.agent and thread.agent.is_coworker):
        return f"*I am using the accounts of {whose} here, and answer only them.*\n\n"
    others = "whom they allow" if thread.bot.asks_starter else "who reply"
    return f"*I am using the accounts of {whose} here, also for others {others}.*\n\n"
