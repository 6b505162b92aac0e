"""Naming a tool, server, agent, workflow, resource or skill with `@` in a message.

A name is looked up among what the call may use already, so it never widens access.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils.text import Truncator

from accounts.models import Member
from accounts.models.shareable import shareable_kinds
from connections.models import Server
from core.db.fields import storable
from tools.calls.context import CallContext
from tools.catalog import PROVIDERS, find_tool, is_selected
from tools.servers.provider import offered_tools, server_key
from tools.skills.matching import available_skills

MAX_MENTIONS = 20
MAX_SUGGESTIONS = 20
SUMMARY_CHARACTERS = 120

# What precedes it tells a mention from a mail address or a link.
_MENTION = re.compile(r"(?<![\w.+/@-])@(\w[\w.:/-]{0,319})", re.ASCII)


@dataclass(frozen=True)
class Mention:
    key: str  # a toolset's key, or `skill:<id>`
    prefix: str  # of the names of the tools that it has, or that reach it; empty for a skill
    tool: str = ""  # the public name, if one tool is meant
    # Whether the writer plainly chose it: by its exact name, and not in text that may be pasted.
    is_choice: bool = True


@dataclass(frozen=True)
class Mentionable:
    token: str  # what follows the `@`
    title: str
    kind: str
    description: str
    colleague: str = ""  # the owner's address, unless it is the member's or the organization's


def find_mentions(context: CallContext, text: str) -> list[Mention]:
    """What `text` names of the things that `context` may use. Makes no query without an `@`."""
    on_first_line = set(_tokens(text.strip().partition("\n")[0]))
    mentions = []
    for token in _tokens(text)[:MAX_MENTIONS]:
        if mention := _exact(context, token):
            mentions.append(replace(mention, is_choice=token in on_first_line))
        elif mention := _by_slug_alone(context, token.lower()):
            mentions.append(replace(mention, is_choice=False))
    return mentions


def _tokens(text: str) -> list[str]:
    return list(dict.fromkeys(each.rstrip(".:/-") for each in _MENTION.findall(text)))


def _exact(context: CallContext, token: str) -> Mention | None:
    if "_" in token:
        tool = find_tool(context, token)
        return Mention(tool.toolset_key, tool.prefix, tool.name) if tool else None
    kind, _, slug = token.lower().rpartition(":")
    if kind == "skill":
        skills = (each for each in available_skills(context) if each.slug == slug)
        return next((Mention(f"skill:{each.pk}", "") for each in skills), None)
    if kind not in ("", "resource"):
        return None
    if found := _usable(context, kind or "server").filter(slug=slug).first():
        prefix = found.kind.replace("_", "-") if kind else slug
        return Mention(f"{kind or 'server'}:{found.pk}", prefix)
    is_service = not kind and any(each.token == slug for each in _services(context))
    return Mention(f"service:{slug}", slug) if is_service else None


def _by_slug_alone(context: CallContext, slug: str) -> Mention | None:
    if "_" in slug or ":" in slug:
        return None
    tokens = (prefix + slug for prefix in ("agent_", "workflow_", "resource:", "skill:"))
    return next(filter(None, (_exact(context, token) for token in tokens)), None)


def suggest_mentions(context: CallContext, typed: str, limit: int) -> list[Mentionable]:
    """Those whose token or title has `typed` in it. A fixed number of queries."""
    typed = storable(typed[:100]).strip().lower()
    found = [
        *_shared_things(context, "server", "", typed, limit),
        *_shared_things(context, "agent", "agent_", typed, limit),
        *_shared_things(context, "workflow", "workflow_", typed, limit),
        *_shared_things(context, "resource", "resource:", typed, limit),
        *_shared_things(context, "skill", "skill:", typed, limit),
        *_services(context),
        *_server_tools(context, typed, limit),
    ]
    fitting = [each for each in found if typed in each.token.lower() or typed in each.title.lower()]
    fitting.sort(
        key=lambda each: (
            not (each.token.lower().startswith(typed) or each.title.lower().startswith(typed)),
            each.kind == "tool",
        )
    )
    return fitting[:limit]


def _usable(context: CallContext, kind: str) -> QuerySet[Any]:
    rows: QuerySet[Any] = shareable_kinds()[kind].objects.restrict(context.member)
    if kind in ("agent", "workflow"):
        rows = rows.filter(enabled=True).exclude(published=None)
    if context.selection is None or context.selection.everything:
        return rows
    if kind == "skill":
        return rows.filter(pk__in=[each.pk for each in available_skills(context)])
    return rows.filter(pk__in=context.selection.ids(kind))


def _shared_things(
    context: CallContext, kind: str, prefix: str, typed: str, limit: int
) -> Iterator[Mentionable]:
    rows = _usable(context, kind).annotate(token=_joined(Value(prefix), "slug"))
    fitting = rows.filter(Q(token__icontains=typed) | Q(name__icontains=typed))
    for each in fitting.select_related("owner__user")[:limit]:
        colleague = _colleague(context.member, each.owner)
        yield Mentionable(each.token, each.name, kind, _summary(each.description), colleague)


def _services(context: CallContext) -> Iterator[Mentionable]:
    for toolset in PROVIDERS["service"].toolsets(context.member, None):
        tools = [tool for tool in toolset.tools if not tool.locked and is_selected(context, tool)]
        if tools:
            yield Mentionable(toolset.slug, toolset.name, "service", _summary(toolset.description))
        for tool in tools:
            yield Mentionable(tool.name, tool.title, "tool", _summary(tool.description))


def _server_tools(context: CallContext, typed: str, limit: int) -> Iterator[Mentionable]:
    selection = context.selection
    servers: QuerySet[Server] = _usable(context, "server")
    rows = offered_tools(context.member).filter(server__in=servers)
    named = rows.annotate(token=_joined("server__slug", Value("_"), "name"))
    fitting = named.filter(Q(token__icontains=typed) | Q(title__icontains=typed))
    unread = ("input_schema", "output_schema", "operation")
    is_whole = selection is None or all(each.only is None for each in selection.choices.values())
    listed = fitting.select_related("server__owner__user").defer(*unread).order_by("token")
    for row in listed[: limit if is_whole else None]:
        is_chosen = selection is None or selection.includes(server_key(row.server), row.name)
        if is_chosen and _tokens(f"@{row.token}") == [row.token]:
            title = f"{row.server.name}: {row.title or row.name}"
            colleague = _colleague(context.member, row.server.owner)
            yield Mentionable(row.token, title, "tool", _summary(row.description), colleague)


def _joined(*parts: Any) -> Concat:
    return Concat(*parts, output_field=TextField())


def _colleague(member: Member, owner: Member | None) -> str:
    return owner.email if owner and member.is_colleague(owner) else ""


def _summary(description: str) -> str:
    return Truncator(" ".join(description[:1000].split())).chars(SUMMARY_CHARACTERS)
