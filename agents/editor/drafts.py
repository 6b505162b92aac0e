"""Changing a draft. Each change names one thing, so that two editors keep each other's work."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.forms import fields_for_model
from django.utils import timezone
from pydantic_core import from_json

from accounts.audit import audit
from accounts.models import AuditEntry, Member
from agents.models import Agent, LanguageModel
from agents.models.versioned import Versioned
from agents.versions import lock_draft
from core.errors import Refused
from core.schemas.output import output_schema_fault
from core.web.stale_saves import StaleEdit
from tools.catalog import PROVIDERS, Toolset
from tools.selection import Choice, Selection

# Typing saves every moment, so edits of a field get one audit row in this time.
EDIT_AUDIT_INTERVAL = timedelta(minutes=10)

NOT_UNDERSTOOD = "That change was not understood. Reload the page."
NOT_AVAILABLE = "Those tools are not available to you."

# A model with `key`, `tools` and `selection`: an agent, or a tool set of the gateway above.
ToolHolder = Any


@dataclass(frozen=True)
class SetField:
    field: Literal["name", "description", "instructions", "model", "output_schema"]
    value: str
    was: str | None = None  # None overwrites whatever is there


@dataclass(frozen=True)
class Select:
    key: str
    selected: bool
    tools: frozenset[str] | None = None  # None for the whole toolset


@dataclass(frozen=True)
class Pin:
    key: str
    pin: str | None  # None for Default (any)


def clean_text(field: str, value: str) -> str:
    """The value as the model's field would store it. Raises `Refused`."""
    if field == "name":
        value = " ".join(value.split())
    try:
        return fields_for_model(Agent, [field])[field].clean(value)
    except ValidationError as error:
        raise Refused(f"{field.capitalize()}: {error.messages[0]}") from error


@transaction.atomic
def set_field(member: Member, subject: Versioned, change: SetField) -> None:
    """Raises `StaleEdit` if the stored value is neither `change.was` nor the new one."""
    lock_draft(subject)
    field = change.field
    if field == "output_schema":
        return _set_output_schema(member, subject, change)
    stored = str(subject.serializable_value(field) or "")
    if change.was is not None and stored.split() not in (change.was.split(), change.value.split()):
        raise StaleEdit(f"Someone else changed the {field} while you were editing.")
    value = (
        _find_model(subject, change.value) if field == "model" else clean_text(field, change.value)
    )
    setattr(subject, field, value)
    subject.save(update_fields=[field])
    audit_editing(member, subject, field)


def _set_output_schema(member: Member, agent: Any, change: SetField) -> None:
    try:
        schema, was = from_json(change.value), from_json(change.was or "null")
    except ValueError:
        raise Refused(NOT_UNDERSTOOD) from None
    if change.was is not None and agent.output_schema not in (was, schema):
        raise StaleEdit("Someone else changed the output schema while you were editing.")
    if fault := output_schema_fault(schema):
        raise Refused(fault)
    agent.output_schema = schema
    agent.save(update_fields=["output_schema"])
    audit_editing(member, agent, "output_schema")


def audit_editing(member: Member, subject: Versioned, field: str) -> None:
    recent = AuditEntry.objects.filter(
        organization=subject.organization_id,
        created_at__gte=timezone.now() - EDIT_AUDIT_INTERVAL,
        actor=member.email,
        action=f"{subject.kind}.edited",
        target_id=str(subject.pk),
    )
    if {"field": field} not in recent.values_list("details", flat=True):
        audit(member, "edited", subject, field=field)


@transaction.atomic
def change_tools(member: Member, holder: ToolHolder, changes: Sequence[Select | Pin]) -> None:
    """All or nothing. Whatever the changes do not name stays, seen by `member` or not."""
    lock_draft(holder)
    usable = usable_toolsets(member, {change.key for change in changes} - {holder.key})
    if holder.selection.exact:
        usable = {key: each.unlocked() for key, each in usable.items()}
    before = holder.selection.choices
    choices = dict(before)
    for change in changes:
        choice = _apply_change(
            member, choices.pop(change.key, None), usable.get(change.key), change
        )
        if choice:
            choices[change.key] = choice
    changed = {key for key in {*before, *choices} if before.get(key) != choices.get(key)}
    if not changed:
        return
    holder.tools = stored = Selection(choices).to_json()
    holder.save(update_fields=["tools"])
    audit(member, "tools_changed", holder, to={key: stored.get(key) for key in sorted(changed)})


def _find_model(subject: Versioned, model_id: str) -> LanguageModel | None:
    models = {str(each.pk): each for each in subject.organization.language_models.all()}
    if model_id and model_id not in models:
        raise Refused("That model is no longer available.")
    return models.get(model_id)


def usable_toolsets(member: Member, keys: Collection[str]) -> Mapping[str, Toolset]:
    ids = defaultdict(list)
    for key in keys:
        kind, _, each = key.partition(":")
        ids[kind].append(each)
    try:
        return {
            toolset.key: toolset
            for kind in ids.keys() & PROVIDERS.keys()
            for toolset in PROVIDERS[kind].toolsets(member, ids[kind])
            if toolset.choosable
        }
    except (ValidationError, ValueError) as error:  # an id of the wrong form
        raise Refused(NOT_AVAILABLE) from error


def _apply_change(
    member: Member, choice: Choice | None, toolset: Toolset | None, change: Select | Pin
) -> Choice | None:
    if change == Select(change.key, selected=False):
        return None
    if toolset is None:
        raise Refused(NOT_AVAILABLE)
    if isinstance(change, Pin):
        return with_pin(member, choice, toolset, change.pin)
    return _apply_select(choice or Choice(only=frozenset()), toolset, change)


def _apply_select(choice: Choice, toolset: Toolset, change: Select) -> Choice | None:
    offered = frozenset(tool.own_name for tool in toolset.tools if not tool.locked)
    if change.tools is None:
        if toolset.tools and not offered:
            raise Refused(f"Every agent has the tools of “{toolset.name}”.")
        return replace(choice, only=None)
    if not change.selected:
        only = (offered if choice.only is None else choice.only) - change.tools
    elif not change.tools <= offered:
        raise Refused(f"“{toolset.name}” does not offer that tool.")
    elif choice.only is None:
        return choice
    else:
        only = choice.only | change.tools
    return replace(choice, only=only) if only else None


def with_pin(member: Member, choice: Choice | None, toolset: Toolset, pin: str | None) -> Choice:
    """`choice` with this pin. Raises `Refused` unless `member` may use the connection."""
    if choice is None or toolset.server is None:
        raise Refused("A connection can be pinned only to a selected server.")
    usable = {str(each.pk) for each in toolset.server.connections.restrict(member)}
    if pin is not None and pin not in usable:
        raise Refused(f"You can pin only a connection of “{toolset.name}” that you can use.")
    return replace(choice, pin=pin)
