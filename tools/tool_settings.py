import re
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.dispatch import Signal, receiver

from accounts.audit import SYSTEM, Actor, audit
from accounts.members import require_admin
from accounts.models import Member
from approvals.models import Pause
from approvals.rules import Rule
from connections.models import Server
from connections.servers import server_moved
from core.db.fields import storable
from core.errors import Refused
from core.schemas.shapes import Shape
from tools.models import (
    Approval,
    EmbeddedToolSetting,
    ServerTool,
    SetBy,
    ToolCall,
    default_approval,
)
from tools.servers.address_rules import rebuild_address_rules

# Sent inside the transaction, with `organization_id`.
approvers_changed = Signal()


def initial_setting(server: Server, annotations: dict[str, Any]) -> dict[str, Any]:
    """The `approval` and `set_by` of a tool that `server` lists for the first time."""
    if server.new_tool_approval == Server.NewTools.DESTRUCTIVE:
        return {"approval": default_approval(annotations), "set_by": SetBy.DEFAULT}
    always = server.new_tool_approval == Server.NewTools.ALWAYS
    return {"approval": Approval.REQUIRED if always else Approval.NONE, "set_by": SetBy.PERSON}


@transaction.atomic
def change_tool_setting(
    actor: Actor,
    tool: ServerTool | EmbeddedToolSetting,
    *,
    approval: str | None = None,
    set_by: str | None = None,
    enabled: bool | None = None,
    approvers: Iterable[Member] | None = None,
    rule: Rule | None = None,
    destinations: Iterable[str] | None = None,
) -> None:
    """Change the settings that are not None. `tool` must still hold its stored values.

    An `approval` counts as a person's choice, which no hint changes, unless `set_by` is given. A
    tool that runs without asking loses its `rule`.
    """
    rule = Rule() if (approval or tool.approval) == Approval.NONE else rule
    marked = None if destinations is None else clean_destinations(destinations)
    wanted = {"approval": approval, "enabled": enabled, "destinations": marked}
    changes: dict[str, Any] = {
        name: value for name, value in wanted.items() if value not in (None, getattr(tool, name))
    }
    new_rule = None if rule == tool.rule else rule
    if new_rule:
        changes |= vars(new_rule)
    named = None if approvers is None else set(approvers)
    renames = named is not None and named != set(tool.approvers.all())
    if isinstance(tool, ServerTool):
        overrides_rule = tool.set_by == SetBy.ADDRESS and (changes or renames)
        set_by = set_by or (SetBy.PERSON if approval or new_rule or overrides_rule else tool.set_by)
        if set_by != tool.set_by:
            changes["set_by"] = set_by
    if changes:
        vars(tool).update(changes)
        tool.save(update_fields=list(changes))
    if new_rule:
        changes |= new_rule.as_written()
    if named is not None and renames:
        tool.approvers.set(named)
        changes["approvers"] = sorted(each.email for each in named)
    if changes:
        audit(actor, "changed", tool, **changes)
        if isinstance(tool, ServerTool):
            rebuild_address_rules(tool.server, [tool.name])
            _withdraw_allow_for_chat(tool)
    if renames:
        approvers_changed.send(type(tool), organization_id=tool.organization_id)


def clean_destinations(names: Iterable[str]) -> list[str]:
    """Arguments' names, or paths such as "body.channel", each once. Raises `Refused`."""
    cleaned = sorted({storable(each).strip() for each in names} - {""})
    if wrong := [each for each in cleaned if not re.fullmatch(r"[^\s.,]+(\.[^\s.,]+)*", each)]:
        raise Refused(f"“{wrong[0][:100]}” is not a name such as channel or body.account.")
    return cleaned


def require_arguments(names: Iterable[str], schema: Mapping[str, Any]) -> None:
    """Raises `Refused` for a name that the schema rules out, as a mistyped one guards nothing."""
    shape = Shape.of(schema, schema)
    listed = {name.casefold(): each for name, each in shape.properties().items()}
    inner = [each.items() if each.type == "array" else each for each in listed.values()]
    may_nest = any("object" in each.types() or not each.types() for each in inner)
    for name in names:
        if listed and not may_nest and name.partition(".")[0].casefold() not in listed:
            known = ", ".join(list(shape.properties())[:30])
            raise Refused(f"The tool has no argument “{name[:100]}”. It has: {known}.")


@transaction.atomic
def set_trusted_results(actor: Actor, server: Server, is_trusted: bool) -> None:
    """Say whether an address in the server's results may be used without asking."""
    require_admin(actor, server.organization)
    _store_trust(actor, server, is_trusted)


@receiver(server_moved)
def end_trust_at_new_address(actor: Actor, server: Server, **_: Any) -> None:
    if isinstance(actor, Member) and not actor.is_admin:
        _store_trust(SYSTEM, server, False)


def _store_trust(actor: Actor, server: Server, is_trusted: bool) -> None:
    server.trusted_results = is_trusted
    different = Server.objects.filter(pk=server.pk).exclude(trusted_results=is_trusted)
    if different.update(trusted_results=is_trusted):
        audit(actor, "changed", server, trusted_results=is_trusted)


def _withdraw_allow_for_chat(tool: ServerTool) -> None:
    """Remove "Allow this tool for this chat" from waiting cards, once an admin has set the tool."""
    calls = ToolCall.objects.filter(job=OuterRef("job"), key=OuterRef("key"), name=str(tool))
    waiting = Pause.objects.pending().filter(Exists(calls), organization=tool.organization_id)
    if tool.set_by != SetBy.DEFAULT or tool.approvers.exists():
        waiting.update(chat_key="")
