"""What publishing would change: a draft beside the live version, as far as a member may see."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from accounts.models import Member
from agents.editor.drafts import usable_toolsets
from agents.editor.tools_tab import connection_label
from agents.models.agent import Agent, AgentDefinition
from approvals.argument_display import reveal_hidden_html
from approvals.text_diff import render_diff
from connections.models import Connection
from tools.catalog import Toolset
from tools.selection import Choice, Selection

NOTHING = Choice(only=frozenset())


@dataclass(frozen=True)
class Line:
    change: str  # "added" or "removed"
    text: str

    @property
    def html(self) -> str:
        return reveal_hidden_html(self.text)


@dataclass(frozen=True)
class Section:
    """A list or a text. With neither, it has not changed."""

    title: str
    lines: list[Line] = field(default_factory=list)
    diff: str = ""  # HTML


@dataclass(frozen=True)
class Review:
    sections: list[Section]
    # What lends someone's account, or takes a safeguard away.
    warnings: list[str] = field(default_factory=list)


def review_agent(member: Member, live: AgentDefinition | None, draft: Agent) -> Review:
    def schema(source: AgentDefinition | None) -> str:
        written = source and source.output_schema
        return json.dumps(written, indent=2, ensure_ascii=False) if written else ""

    model = []
    if live is None or live.model_id != draft.model_id:
        model += [Line("removed", str(live.fixed_model or "Default"))] if live else []
        model.append(Line("added", str(draft.fixed_model or "Default")))
    before, after = live.selection if live else Selection(), draft.selection
    tools = review_tools(member, before, after, after.choices if draft.drafted_by else ())
    sections = [
        compare_text("Instructions", live.instructions if live else "", draft.instructions),
        Section("Model", model),
        *tools.sections,
        compare_text("Output schema", schema(live), schema(draft)),
    ]
    return Review(sections, tools.warnings)


def compare_text(title: str, before: str, after: str) -> Section:
    # Nothing may be cut, or a long draft could hide a change from its reader.
    old, new = (text.replace("\r\n", "\n") for text in (before, after))
    return Section(title, diff="" if old == new else render_diff(old, new, whole=True))


def review_tools(
    member: Member, before: Selection, after: Selection, used_anew: Collection[str] = ()
) -> Review:
    """The tools and pins that differ. `used_anew` has the keys of toolsets whose use changed."""
    keys = sorted({*before.choices, *after.choices})
    toolsets = usable_toolsets(member, keys)
    pins = {pin for key in keys for pin in (before.pin(key), after.pin(key)) if pin}
    usable = Connection.objects.restrict(member).filter(pk__in=pins)
    labels = {
        str(each.pk): f"“{connection_label(member, each)}”"
        for each in usable.select_related("owner__user")
    }
    tools, connections, warnings = [], [], []
    for key in keys:
        old, new = before.choices.get(key, NOTHING), after.choices.get(key, NOTHING)
        toolset = toolsets.get(key)
        name = toolset.name if toolset else f"Something that you cannot see ({key.split(':')[0]})"
        changes = list(_compare_choices(name, toolset, old, new))
        tools += changes
        was, now = (labels.get(e.pin or "", "a connection that you cannot use") for e in (old, new))
        if old.pin and old.pin != new.pin:
            connections.append(Line("removed", f"{name}: pinned to {was}"))
        if new.pin and old.pin != new.pin:
            connections.append(Line("added", f"{name}: pinned to {now}"))
        if new.pin and (key in used_anew or any(each.change == "added" for each in changes)):
            warnings.append(f"{name} is pinned to {now}, and this draft can put it to new use.")
    return Review([Section("Tools", tools), Section("Pins", connections)], warnings)


def _compare_choices(
    name: str, toolset: Toolset | None, old: Choice, new: Choice
) -> Iterator[Line]:
    for change, has, lacks in (("removed", old, new), ("added", new, old)):
        if has.only is None:
            if lacks.only is not None:
                whole = ": all tools, now and later" if toolset and toolset.server else ""
                yield Line(change, name + whole)
            continue
        names = has.only if lacks.only is None and change == "added" else frozenset()
        if not (names := names or frozenset(e for e in has.only if not lacks.includes(e))):
            continue
        if toolset is None:
            yield Line(change, name)
            continue
        writing = {tool.own_name for tool in toolset.tools if tool.writes}
        for each in sorted(names):
            yield Line(change, f"{name}: {each}{' (writes)' if each in writing else ''}")
