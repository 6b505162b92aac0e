"""Agents and workflows as the YAML that models read and write, and the faults in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import Field, JsonValue, ValidationError

from accounts.models import Member
from agents.editor.drafts import clean_text, usable_toolsets
from agents.models import Agent
from agents.models.versioned import Versioned
from core.db.fields import storable
from core.errors import Refused
from core.schemas.output import output_schema_fault
from core.yaml_files import Document, Place, YamlError, read_document
from tools.catalog import Toolset, all_toolsets
from tools.selection import Choice, Selection
from workflows.definition import BadDefinition, Fault, StrictModel, shape_faults
from workflows.editor.drafts import as_yaml

_PIN = "Only a person can pin a connection, in the editor. Leave this out: existing pins stay."
_TRIGGER = "Only a person can add a trigger or a schedule, on the editor's Triggers tab."
# Keys that workspace files have, or that a model might try.
FOR_PEOPLE = {
    "pin": _PIN,
    "pins": _PIN,
    "share": "Only a person can share it, in the editor.",
    "owner": "A new draft belongs to the person for whom you work.",
    "published": "Only a person can publish it, in the editor.",
    "enabled": "Only an admin can switch it on or off.",
    "trigger": _TRIGGER,
    "triggers": _TRIGGER,
    "schedule": _TRIGGER,
}
# An agent's lists of slugs, and the kind of toolset that each names.
ATTACHED = {"agents": "agent", "workflows": "workflow", "resources": "resource"}


class ToolChoice(StrictModel):
    only: list[str] | None = Field(None, min_length=1)


class AgentDocument(StrictModel):
    model: str = ""
    instructions: str = ""
    output_schema: dict[str, JsonValue] = {}
    tools: dict[str, ToolChoice | None] = {}
    agents: list[str] = []
    workflows: list[str] = []
    resources: list[str] = []


@dataclass(frozen=True)
class Written:
    """YAML that parses."""

    document: Document

    @classmethod
    def read(cls, text: str) -> "Written":
        """Raises `YamlError`."""
        document = read_document(storable(text).encode())
        if not (document.content and isinstance(document.content, dict)):
            raise YamlError("Expected keys and values. builder_guide shows the format.", line=1)
        return cls(document)

    @property
    def definition(self) -> dict[Any, Any]:
        """Without the keys that name it."""
        names = ("slug", "name", "description")
        return {key: value for key, value in self.document.content.items() if key not in names}

    def texts_for(self, subject: Versioned) -> dict[str, str]:
        """The name and description that it changes. Raises `BadDefinition`."""
        content, texts = self.document.content, {}
        if content.get("slug") not in (None, subject.slug):
            raise BadDefinition(Fault(("slug",), "A slug cannot be changed. Leave this out."))
        for key in ("name", "description"):
            if content.get(key) is None:
                continue
            text = _clean(key, content[key])
            if text.split() == getattr(subject, key).split():
                continue
            if subject.published_id:
                reason = f"The {key} of a published {subject.kind} is live, so only a person can"
                raise BadDefinition(Fault((key,), f"{reason} change it. Leave this out."))
            texts[key] = text
        return texts

    def describe(self, fault: Fault) -> dict[str, Any]:
        step, field = self._step_at(fault.place)
        key = fault.place[-1] if fault.place else ""
        is_for_people = key in FOR_PEOPLE and fault.is_unknown_key
        return {
            "line": self.document.line_of(fault.place),
            "place": Fault(fault.place, "").path,
            **({"step": step} if step else {}),
            "field": Fault(field, "").path,
            "message": (FOR_PEOPLE[str(key)] if is_for_people else fault.message)[:1000],
        }

    def _step_at(self, place: Place) -> tuple[str, Place]:
        """The id of the innermost step at `place`, and the rest of the place."""
        node, step = self.document.content, ""
        while place[:1] in (("steps",), ("else",)) and place[1:]:
            try:
                node = node[place[0]][place[1]]
                step, place = str(node["id"])[:100], place[2:]
            except (LookupError, TypeError):
                break
        return step, place


def _clean(key: str, value: Any) -> str:
    try:
        if not isinstance(value, str):
            raise Refused("Expected text.")
        return clean_text(key, value)
    except Refused as refusal:
        raise BadDefinition(Fault((key,), str(refusal))) from None


def agent_as_yaml(member: Member, agent: Agent) -> str:
    """Its draft, without pins and without what `member` cannot see."""
    choices = agent.selection.choices
    toolsets = usable_toolsets(member, choices)
    written: dict[str, Any] = {"model": agent.fixed_model and agent.fixed_model.slug}
    written |= {"instructions": agent.instructions, "output_schema": agent.output_schema}
    written |= {"tools": {}} | {name: [] for name in ATTACHED}
    for key, choice in choices.items():
        if (toolset := toolsets.get(key)) is None:
            continue
        if toolset.kind in ATTACHED.values():
            written[f"{toolset.kind}s"].append(toolset.slug)
        else:
            only = {} if choice.only is None else {"only": sorted(choice.only)}
            written["tools"][toolset.slug] = only
    return as_yaml({key: value for key, value in written.items() if value})


def read_agent_definition(member: Member, agent: Agent, written: Any) -> dict[str, Any]:
    """As `Agent.definition()` gives it. Pins stay, and so does what `member` cannot see.

    Raises `BadDefinition` with every fault.
    """
    try:
        document = AgentDocument.model_validate(written)
    except ValidationError as error:
        raise BadDefinition(*shape_faults(error)) from None
    faults = []
    models = dict(member.organization.language_models.values_list("slug", "pk"))
    if document.model and document.model not in models:
        faults.append(Fault(("model",), _no_such("model", document.model, models)))
    if fault := output_schema_fault(document.output_schema):
        faults.append(Fault(("output_schema",), fault))
    usable = {each.key: each for each in all_toolsets(member) if each.key != agent.key}
    before = agent.selection
    choices = {key: each for key, each in before.choices.items() if key not in usable}
    faults += _choose_tools(document, usable.values(), before, choices)
    for key in before.choices.keys() - choices.keys():
        if before.pin(key):
            reason = "has a pinned connection, so only a person can remove it. Put it back."
            faults.append(Fault(("tools",), f"“{usable[key].slug}” {reason}"))
    if faults:
        raise BadDefinition(*faults)
    is_same = document.instructions.strip() == agent.instructions.strip()
    instructions = agent.instructions if is_same else _clean("instructions", document.instructions)
    return {
        "instructions": instructions,
        "model_id": models.get(document.model),
        "tools": Selection(choices).to_json(),
        "output_schema": document.output_schema,
    }


def _choose_tools(
    document: AgentDocument,
    usable: Iterable[Toolset],
    before: Selection,
    choices: dict[str, Choice],
) -> Iterator[Fault]:
    """Add to `choices` what the document names, and yield what cannot be chosen."""
    by_kind: dict[str, dict[str, Toolset]] = {}
    for each in usable:
        by_kind.setdefault(each.kind, {})[each.slug] = each
    for name, kind in ATTACHED.items():
        known = by_kind.get(kind, {})
        for index, slug in enumerate(getattr(document, name)):
            if slug in known:
                choices[known[slug].key] = before.choices.get(known[slug].key, Choice())
            else:
                yield Fault((name, index), _no_such(kind, slug, known))
    known = by_kind.get("service", {}) | by_kind.get("server", {})
    for slug, chosen in document.tools.items():
        if (toolset := known.get(slug)) is None:
            yield Fault(("tools", slug), _no_such("server", slug, known))
            continue
        # One that is chosen already stays: its server may list it again.
        had = before.choices.get(toolset.key, Choice()).only or ()
        offered = {*had, *(tool.own_name for tool in toolset.tools)}
        given = (chosen and chosen.only) or []
        names = [each if each in offered else each.removeprefix(f"{slug}_") for each in given]
        for index, name in enumerate(names):
            if name not in offered:
                yield Fault(("tools", slug, "only", index), _no_such("tool", name, offered))
        if not (toolset.tools and all(tool.locked for tool in toolset.tools)):
            choices[toolset.key] = Choice(frozenset(names) or None, before.pin(toolset.key))


def _no_such(noun: str, name: str, known: Iterable[str]) -> str:
    near = get_close_matches(name[:100], known, 3)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    return f"There is no {noun} “{name[:100]}” to use.{hint}"
