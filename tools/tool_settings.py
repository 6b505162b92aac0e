from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.dispatch import Signal

from accounts.audit import Actor, audit
from accounts.models import Member
from approvals.models import Pause
from approvals.rules import Rule
from connections.models import Server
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
) -> None:
    """Change the settings that are not None. `tool` must still hold its stored values.

    An `approval` counts as a person's choice, which no hint changes, unless `set_by` is given. A
    tool that runs without asking loses its `rule`.
    """
    rule = Rule() if (approval or tool.approval) == Approval.NONE else rule
    wanted = {"approval": approval, "enabled": enabled}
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


def _withdraw_allow_for_chat(tool: ServerTool) -> None:
    """Remove "Allow this tool for this chat" from waiting cards, once an admin has set the tool."""
    calls = ToolCall.objects.filter(job=OuterRef("job"), key=OuterRef("key"), name=str(tool))
    waiting = Pause.objects.pending().filter(Exists(calls), organization=tool.organization_id)
    if tool.set_by != SetBy.DEFAULT or tool.approvers.exists():
        waiting.update(chat_key="")
