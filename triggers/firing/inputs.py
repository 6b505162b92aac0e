"""What a trigger's target takes: a workflow's declared inputs, or a message for an agent."""

from collections.abc import Mapping
from typing import Any

from agents.conversations import MAX_MESSAGE_LENGTH
from runs.models import VERIFIED
from triggers.models import Trigger
from workflows.definition import BadInputs, Definition, validate_inputs
from workflows.models import Target, Version, WorkflowDefinition

FORWARDED = "(Forwarded message"
MESSAGE: dict[str, Any] = {"type": "string", "pattern": r"\S", "maxLength": MAX_MESSAGE_LENGTH}


def accepted_version(trigger: Trigger) -> Version | None:
    target = trigger.target
    return target.versions.filter(pk=trigger.versions.get(target.key)).first()


def inputs_of(trigger: Trigger) -> Mapping[str, Any]:
    """The JSON Schema of each input that it takes, or would take if it were switched on."""
    version = accepted_version(trigger) or trigger.target.published or trigger.target
    return declared_inputs(version)


def declared_inputs(version: Version | Target) -> Mapping[str, Any]:
    return (
        version.parsed.inputs if isinstance(version, WorkflowDefinition) else {"message": MESSAGE}
    )


def published_definition(trigger: Trigger) -> Definition:
    """The published definition, or else the draft. Settings are checked against it."""
    assert trigger.workflow
    return (trigger.workflow.published or trigger.workflow).parsed


def describe_lost_inputs(trigger: Trigger, version: Version) -> str:
    """Why `version` cannot take all the inputs that the trigger sets, or an empty string."""
    declared = declared_inputs(version)
    lost = [f"“{name}”" for name in trigger.settings.get("inputs") or () if name not in declared]
    if not lost:
        return ""
    return (
        f"It sets the input {', '.join(lost)}, which {str(version).lower()} of “{trigger.target}” "
        "does not take. Save its settings with the inputs of the published version, then switch "
        "it on."
    )


def filter_declared_inputs(trigger: Trigger, offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `offered` that the version which will run takes."""
    declared = inputs_of(trigger)
    return {name: value for name, value in offered.items() if name in declared}


def refuse_forged_claims(given: Mapping[str, Any]) -> None:
    if VERIFIED in given:
        raise BadInputs({VERIFIED: "Only Pinkfish supplies this, from a verified identity token."})


def without_forwarded(message: str) -> list[str] | None:
    """A chat message's `Run.trusted_input`: its sender's own words, if it also holds another's."""
    own, mark, _ = message.partition(FORWARDED)
    return [own] if mark else None


def read_message(given: Mapping[str, Any], has_files: bool) -> str:
    """An agent's one input, which may be left out beside files. Raises `BadInputs`."""
    refuse_forged_claims(given)
    if not has_files and isinstance(message := given.get("message"), str) and not message.strip():
        raise BadInputs({"message": "Write a message."})
    schema = MESSAGE | {"pattern": "", "default": ""} if has_files else MESSAGE
    try:
        return validate_inputs(Definition(inputs={"message": schema}), given)["message"]
    except BadInputs as error:
        reworded = {name: text.replace("workflow", "agent") for name, text in error.fields.items()}
        raise BadInputs(reworded) from None
