"""Changing a workflow's draft. It may be incomplete, but it always parses."""

import json
from dataclasses import dataclass
from typing import Literal

import yaml
from django.db import transaction

from accounts.audit import audit
from accounts.models import Member
from agents.editor.drafts import (
    NOT_AVAILABLE,
    NOT_UNDERSTOOD,
    Pin,
    audit_editing,
    with_pin,
)
from agents.versions import lock_draft
from core.db.fields import storable
from core.errors import Refused
from core.web.stale_saves import StaleEdit
from core.yaml_files import YamlError, read_document
from tools.catalog import PROVIDERS
from workflows.definition import BadDefinition, Definition, parse_definition
from workflows.models import Workflow
from workflows.versions import bind_tools

MAX_TEXT_LENGTH = 500_000


@dataclass(frozen=True)
class SetDefinition:
    field: Literal["json", "yaml"]
    value: str
    was: str | None = None  # None overwrites whatever is there


def set_definition(member: Member, workflow: Workflow, change: SetDefinition) -> None:
    read = read_yaml if change.field == "yaml" else _read_json
    definition = read(change.value)
    was = None if change.was is None else read(change.was)
    found = bind_tools(member, definition, {})
    # Only now, since on SQLite every other writer waits for this.
    with transaction.atomic():
        lock_draft(workflow)
        if was is not None and was.samples == definition.samples != workflow.parsed.samples:
            # A test's card adds samples to the draft while the editor is open.
            stored = {"samples": workflow.parsed.samples}
            definition, was = definition.model_copy(update=stored), was.model_copy(update=stored)
        if was is not None and workflow.parsed not in (definition, was):
            raise StaleEdit("Someone else changed the steps while you were editing.")
        typed = change.value if change.field == "yaml" else None
        store_definition(workflow, definition, found, typed)
        audit_editing(member, workflow, "steps")


def store_definition(
    workflow: Workflow, definition: Definition, found: dict[str, str], typed_yaml: str | None
) -> None:
    """For a locked draft. A tool that its editor has not `found` keeps its binding."""
    known = (workflow.published.bindings if workflow.published else {}) | workflow.bindings | found
    workflow.content = definition.to_json()
    workflow.bindings = {name: known[name] for name in definition.tool_names if name in known}
    if typed_yaml is not None:
        workflow.typed_yaml = storable(typed_yaml)
    workflow.save(update_fields=["content", "bindings", "typed_yaml"])


@transaction.atomic
def set_pin(member: Member, workflow: Workflow, change: Pin) -> None:
    lock_draft(workflow)
    selection = workflow.selection
    servers = PROVIDERS["server"].toolsets(member, selection.ids("server"))
    toolset = next((each for each in servers if each.key == change.key), None)
    if toolset is None:
        raise Refused(NOT_AVAILABLE)
    pin = with_pin(member, selection.choices[change.key], toolset, change.pin).pin
    pins = workflow.pins | {change.key: pin}
    workflow.pins = {key: each for key, each in pins.items() if each}
    workflow.save(update_fields=["pins"])
    audit(member, "pinned", workflow, server=toolset.slug, connection=pin)


def read_yaml(text: str) -> Definition:
    _check_length(text)
    try:
        document = read_document(storable(text).encode())
    except YamlError as mistake:
        raise Refused(f"Line {mistake.line}: {mistake}") from None
    try:
        return parse_definition({} if document.content is None else document.content)
    except BadDefinition as error:
        raise Refused(f"Line {document.line_of(error.fault.place)}, {error}") from None


def draft_as_yaml(workflow: Workflow) -> str:
    """The YAML last typed, with its comments, or generated YAML if the steps changed since."""
    is_current = workflow.typed_yaml and read_yaml(workflow.typed_yaml) == workflow.parsed
    return workflow.typed_yaml if is_current else as_yaml(workflow.content)


def as_yaml(content: object) -> str:
    text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return text if content else ""


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else '"' if "{{" in data else None
        # A block would turn these into plain line breaks.
        style = '"' if any(each in data for each in "\x85\u2028\u2029") else style
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _read_json(text: str) -> Definition:
    _check_length(text)
    try:
        return parse_definition(json.loads(text))
    except (ValueError, RecursionError):
        raise Refused(NOT_UNDERSTOOD) from None


def _check_length(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise Refused(f"A workflow may have at most {MAX_TEXT_LENGTH:,} characters.")
