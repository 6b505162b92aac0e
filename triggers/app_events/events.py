"""An app's event: its filter and references, in workflows' JMESPath, and the run it starts."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from approvals.public_links import redact_link_tokens_in_json
from core.errors import Refused
from core.json_values import as_text
from core.web.uploads import File
from triggers.firing.inputs import inputs_of
from triggers.firing.start import (
    FiringResult,
    fire,
    record_refusal,
    report_refusal,
    truncate_with_attachment,
)
from triggers.models import Trigger
from workflows.expressions import Expression, parse_expression
from workflows.references import expand, references_in
from workflows.values import Budget

ROOTS = ("event", "type")


@dataclass(frozen=True)
class Event:
    type: str  # such as "issues.opened"
    data: Any
    delivery: str = ""

    @property
    def names(self) -> dict[str, Any]:
        """What filters and references can read."""
        return {"event": self.data, "type": self.type}


def passes_filter(trigger: Trigger, event: Event) -> bool:
    types, condition = trigger.settings.get("events"), trigger.settings["filter"]
    if types and not {event.type, event.type.partition(".")[0]} & set(types):
        return False
    try:
        return not condition or bool(evaluate(condition, event.names))
    except Refused as refusal:
        record_refusal(trigger, f"The filter failed. {refusal}", delivery=event.delivery)
        return False


def fire_event(trigger: Trigger, event: Event) -> FiringResult:
    who = f"{trigger.name} ({event.type})"
    try:
        inputs, files = run_inputs(trigger, event)
    except Refused as refusal:
        record_refusal(trigger, str(refusal), who, event.delivery)
        report_refusal(trigger, refusal)
        raise
    return fire(trigger, inputs, delivery=event.delivery, files=files, started_by=who)


def inputs_from_event(trigger: Trigger, declared: Collection[str]) -> list[str]:
    """The declared inputs that an event supplies: all but those with a fixed value."""
    written = trigger.settings.get("inputs", {})
    return [name for name in declared if name not in written or has_references(written[name])]


def run_inputs(trigger: Trigger, event: Event) -> tuple[dict[str, Any], list[File]]:
    try:
        # An event may quote a public approval link, which no model may see.
        names = redact_link_tokens_in_json(event.names)
        if trigger.agent_id:
            return _agent_message(trigger.settings["message"], names)
        return _workflow_inputs(trigger, names), []
    except RecursionError:
        raise Refused("The event is nested too deeply.") from None


def _agent_message(written: str, names: dict[str, Any]) -> tuple[dict[str, Any], list[File]]:
    text = as_text(expand(written, names))
    if not has_references(written):
        data = json.dumps(names["event"], ensure_ascii=False)
        text = f"{text}\n\nThis event arrived ({names['type']}):\n{data}".strip()
    text, files = truncate_with_attachment(text, "whole-event.txt")
    return {"message": text}, files


def _workflow_inputs(trigger: Trigger, names: dict[str, Any]) -> dict[str, Any]:
    written = trigger.settings["inputs"]
    fields: Mapping[str, Any] = names["event"] if isinstance(names["event"], dict) else {}
    by_name = {**names, **fields, "event": names["event"]}
    inputs = {}
    for name, schema in inputs_of(trigger).items():
        value = expand(written[name], names) if name in written else by_name.get(name)
        if value is not None:
            inputs[name] = as_text(value) if schema.get("type") == "string" else value
    return inputs


def read_path(typed: str) -> str:
    """A JMESPath expression, with or without the braces of a reference."""
    text = typed[2:-2].strip() if typed.startswith("{{") and typed.endswith("}}") else typed
    return parse_expression(text).text


def read_filter(typed: str) -> str:
    _require_roots(parse_expression(text := read_path(typed)))
    return text


def read_template(value: Any) -> Any:
    for reference in references_in(value):
        _require_roots(reference.expression)
    return value


def has_references(value: Any) -> bool:
    return any(references_in(value))


def evaluate(path: str, data: Any) -> Any:
    return parse_expression(path).evaluate(data, Budget())


def _require_roots(expression: Expression) -> None:
    for path in sorted(expression.reads):
        if path and path[0] not in ROOTS:
            name = ".".join(path)
            raise Refused(
                f"There is no “{name}”. Write event.{name} for a field of the event, "
                "or put text in 'single quotes'."
            )
