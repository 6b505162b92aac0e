"""What servers changed in their tools, kept until those who answer for them have seen it.

A tool's *definition* is what its server says about it, as texts by label. A step of a `ToolChange`
holds only the former texts of those that changed, so earlier definitions are read backward from
the tool's row.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, QuerySet
from django.utils import timezone

from accounts.audit import SYSTEM, audit
from accounts.models import Level, Member
from accounts.sharing import is_admin_or_manager
from connections.models import Server
from core.errors import Refused
from tools.models import ServerTool, ToolChange

MAX_STEPS = 5
NAMED_IN_AUDIT = 20
# A long path in a schema is written once, and then only this much of its end.
PATH_LENGTH = 120
# A longer schema is shown as it is stored.
SPREAD_OUT_LENGTH = 500_000

LISTED = "Listed"
JSON_FIELDS = {
    "Hints": "annotations",
    "Input schema": "input_schema",
    "Output schema": "output_schema",
}

Definition = dict[str, str]


def definition_of(tool: ServerTool) -> Definition:
    """All texts are empty for a tool that its server has never listed."""
    return {
        LISTED: "yes" if tool.listed and tool.input_schema else "",
        "Title": tool.title,
        "Description": tool.description,
        "Request": tool.request,
        **{label: _canonical(getattr(tool, field)) for label, field in JSON_FIELDS.items()},
    }


def record_changes(server: Server, former: Sequence[tuple[ServerTool, Definition]]) -> None:
    """Note how each of these saved tools differs from its former definition, if it does."""
    altered = {}
    for tool, before in former:
        now = definition_of(tool)
        if texts := {label: text for label, text in before.items() if text != now[label]}:
            altered[tool] = texts
    if not altered:
        return
    unseen = ToolChange.objects.filter(tool__server=server)
    earlier = {(each.tool_id, each.audience): each.steps for each in unseen}
    moment = timezone.now()
    rows = [
        ToolChange(
            tool=tool,
            audience=audience,
            steps=_with_step(earlier.get((tool.pk, audience), []), texts, moment),
            changed_at=moment,
        )
        for tool, texts in altered.items()
        for audience in ToolChange.Audience
    ]
    ToolChange.objects.bulk_create(
        rows,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["tool", "audience"],
        update_fields=["steps", "changed_at"],
    )
    unseen.filter(steps=[]).delete()
    names = [tool.name for tool in altered]
    audit(SYSTEM, "tools_changed", server, count=len(names), tools=names[:NAMED_IN_AUDIT])


def _with_step(
    steps: list[dict[str, Any]], texts: Definition, moment: datetime
) -> list[dict[str, Any]]:
    step: dict[str, Any] = {"at": moment.isoformat(), "before": texts, "count": 1}
    if not steps:
        return [step]
    *first, last = steps
    # Away for a while and back as it was: nothing to read.
    if texts == {LISTED: ""} and (last["before"], last["count"]) == ({LISTED: "yes"}, 1):
        return first
    if len(steps) < MAX_STEPS:
        return [*steps, step]
    return [*first, step | {"before": texts | last["before"], "count": last["count"] + 1}]


def unseen_changes(member: Member) -> QuerySet[ToolChange]:
    """For an admin, those of all the organization's servers; else of those that they manage."""
    if member.is_admin:
        return changes_for_admins().filter(tool__server__organization=member.organization_id)
    managed = Server.objects.restrict(member, Level.MANAGE)
    return ToolChange.objects.filter(
        audience=ToolChange.Audience.MANAGERS, tool__server__in=managed
    )


def changes_for_admins() -> QuerySet[ToolChange]:
    return ToolChange.objects.filter(audience=ToolChange.Audience.ADMINS)


def count_by_server(changes: QuerySet[ToolChange]) -> list[tuple[str, str, int, datetime]]:
    """Each server's slug and name, how many of its tools changed and when, latest first."""
    servers = changes.values("tool__server").annotate(tools=Count("pk"), last=Max("changed_at"))
    fields = ("tool__server__slug", "tool__server__name", "tools", "last")
    return list(servers.order_by("-last").values_list(*fields))


@transaction.atomic
def mark_seen(member: Member, server: Server) -> None:
    """An owner cannot clear what the admins have yet to see, nor an admin what the owner has."""
    if not is_admin_or_manager(member, server):
        raise Refused("Only an admin or someone who manages the server can do that.")
    if count := unseen_changes(member).filter(tool__server=server).delete()[0]:
        audit(member, "tool_changes_seen", server, count=count)
    if server.owner_id == member.pk:
        audience = ToolChange.Audience.MANAGERS
        ToolChange.objects.filter(tool__server=server, audience=audience).delete()


@dataclass(frozen=True)
class Difference:
    before: Definition
    after: Definition
    at: datetime
    count: int  # how many changes it spans

    @property
    def summary(self) -> str:
        if not self.after[LISTED]:
            return "No longer listed"
        if not self.before[LISTED]:
            return "Listed again" if any(self.before.values()) else "New"
        return "Changed back" if self.before == self.after else "Changed"

    def texts(self) -> Iterator[tuple[str, str, str]]:
        """The label, former text and new text of each part that differs, fit for reading."""
        for label, new in self.after.items():
            old = self.before[label]
            if label in JSON_FIELDS and old != new:
                lines = _spread_out(old), _spread_out(new)
                # Paths are shortened, so in rare cases only the JSON itself tells them apart.
                yield (label, *lines) if lines[0] != lines[1] else (label, old, new)
            elif label != LISTED and old != new:
                yield label, old, new


def read_differences(change: ToolChange) -> tuple[Difference, list[Difference]]:
    """The whole difference since the tool was last seen, and its steps, oldest first."""
    steps: list[Difference] = []
    after = definition_of(change.tool)
    for step in reversed(change.steps):
        before = after | step["before"]
        steps.insert(
            0, Difference(before, after, datetime.fromisoformat(step["at"]), step["count"])
        )
        after = before
    count = sum(step.count for step in steps)
    return Difference(steps[0].before, steps[-1].after, change.changed_at, count), steps


def _canonical(value: Any) -> str:
    """JSON that is the same whatever the order of keys, required names and allowed values."""
    if not value:
        return ""
    ordered = json.loads(json.dumps(value), object_hook=_with_sets_sorted)
    return json.dumps(ordered, sort_keys=True, ensure_ascii=False)


def _with_sets_sorted(schema: dict[str, Any]) -> dict[str, Any]:
    for keyword in ("required", "enum", "type"):
        if isinstance(schema.get(keyword), list):
            schema[keyword].sort(key=lambda each: json.dumps(each, sort_keys=True))
    return schema


def _spread_out(text: str) -> str:
    """JSON as one line for each value, after its path: `properties.to.type: "string"`."""
    if not 0 < len(text) <= SPREAD_OUT_LENGTH:
        return text
    lines, waiting = [], [("", json.loads(text))]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            value = {str(number): each for number, each in enumerate(value)}
        if value and isinstance(value, Mapping):
            if len(path) > 2 * PATH_LENGTH:
                lines.append(f"{path}:")
                path = f"…{path[-PATH_LENGTH:]}"
            waiting += [(_join_path(path, key), value[key]) for key in reversed(list(value))]
        else:
            lines.append(f"{path}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _join_path(path: str, key: str) -> str:
    name = key if re.fullmatch(r"[\w$-]+", key) else json.dumps(key, ensure_ascii=False)
    return f"{path}.{name}" if path else name
