"""Which of their colleagues' things a member has let Coworker use.

Any member can share with everyone, and Coworker has all that is shared. So until the member agrees,
it sends a colleague's thing nothing, and reads none of its author's text as instructions.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction

from accounts.audit import audit
from accounts.models import Member, Shareable
from accounts.models.shareable import shareable_kinds
from connections.models import Connection, Server
from tools.calls.context import CallContext
from tools.catalog import Tool
from tools.models import Consent

WITHHELD = "A colleague made this. Its description is shown once the person has allowed its use."

_PLAIN_NAME = re.compile(r"[\w.$\[\]-]{1,40}")
_TYPES = ("object", "array", "string", "number", "integer", "boolean")


def key_of(subject: Shareable) -> str:
    return f"{subject._meta.model_name}:{subject.pk}"


def fingerprint(subject: Shareable) -> str:
    """Of who would get the member's data. A consent holds only while it stays the same."""
    address = subject.address if isinstance(subject, Server) else ""
    return hashlib.sha256(f"{subject.owner_id} {address}".encode()).hexdigest()


def awaiting_consent(
    context: CallContext, keys: Iterable[str], *, counts_connections: bool = True
) -> dict[str, Shareable]:
    """By key, those that are a colleague's and that the member has neither chosen nor allowed.

    Empty outside Coworker's runs. Connecting to a server is a choice, unless they were asked since.
    """
    if context.chosen is None:
        return {}
    member = context.member
    subjects = _of_colleagues(member, set(keys) - context.chosen)
    if not subjects:
        return {}
    decided = {each.subject: each for each in member.consents.filter(subject__in=subjects)}
    allowed = {
        key
        for key, each in decided.items()
        if each.is_given and each.fingerprint == fingerprint(subjects[key])
    }
    servers = [e for key, e in subjects.items() if isinstance(e, Server) and key not in decided]
    if servers and counts_connections:
        own = Connection.objects.filter(owner=member, server__in=servers).select_related("server")
        allowed |= {key_of(each.server) for each in own if each.address == each.server.address}
    return {key: each for key, each in subjects.items() if key not in allowed}


def _of_colleagues(member: Member, keys: Iterable[str]) -> dict[str, Shareable]:
    ids = defaultdict(list)
    for kind, _, pk in (key.partition(":") for key in keys):
        ids[kind].append(pk)
    return {
        key_of(each): each
        for kind, model in shareable_kinds().items()
        if ids[kind]
        for each in model.objects.filter(pk__in=ids[kind], owner__isnull=False)
        .exclude(owner=member)
        .select_related("owner__user")
        if each.owner and member.is_colleague(each.owner)
    }


def record_decision(member: Member, subject: str, fingerprint: str, *, is_given: bool) -> None:
    decision = {"fingerprint": fingerprint, "is_given": is_given}
    Consent.objects.update_or_create(member=member, subject=subject, defaults=decision)


def allowed_subjects(member: Member) -> dict[str, Shareable]:
    """By key, what they have allowed on a card and may still use."""
    given = dict(member.consents.filter(is_given=True).values_list("subject", "fingerprint"))
    return {
        key: each
        for key, each in _of_colleagues(member, given).items()
        if given[key] == fingerprint(each) and each.allows(member)
    }


@transaction.atomic
def withdraw_consent(member: Member, subject: Shareable) -> None:
    if member.consents.filter(subject=key_of(subject), is_given=True).update(is_given=False):
        audit(member, "consent_withdrawn", subject)


def as_shown_to_model(context: CallContext, tools: Sequence[Tool]) -> list[Tool]:
    """For Coworker, those that await consent keep only their names and their arguments' shape."""
    keys = (tool.toolset_key for tool in tools)
    waiting = awaiting_consent(context, keys) if context.is_coworker else {}
    return [_withheld(tool) if tool.toolset_key in waiting else tool for tool in tools]


def _withheld(tool: Tool) -> Tool:
    hints = {name: value for name, value in tool.annotations.items() if isinstance(value, bool)}
    return replace(
        tool,
        title=tool.own_name,
        description=WITHHELD,
        input_schema=_shape_of(tool.input_schema),
        output_schema=None,
        annotations={name: hints[name] for name in hints if _PLAIN_NAME.fullmatch(name)},
    )


def _shape_of(schema: Any, depth: int = 4) -> dict[str, Any]:
    """A schema with no room for a sentence."""
    if not (isinstance(schema, dict) and depth):
        return {}
    shape: dict[str, Any] = {"type": schema["type"]} if schema.get("type") in _TYPES else {}
    if isinstance(fields := schema.get("properties"), dict):
        shape["properties"] = {name: _shape_of(fields[name], depth - 1) for name in _plain(fields)}
    if "items" in schema:
        shape["items"] = _shape_of(schema["items"], depth - 1)
    for keyword in ("required", "enum"):
        if isinstance(listed := schema.get(keyword), list) and _plain(listed) == listed:
            shape[keyword] = listed
    return shape


def _plain(names: Iterable[Any]) -> list[str]:
    return [each for each in names if isinstance(each, str) and _PLAIN_NAME.fullmatch(each)]
