"""What becomes of a waiting call when a connection, a member or its tool changes."""

from collections.abc import Collection
from typing import Any

from django.db.models import Exists, OuterRef
from django.dispatch import receiver

from accounts.audit import Actor, audit
from accounts.members import member_deactivated
from accounts.models import Member
from accounts.sharing import share_changed
from approvals.models import Pause
from approvals.pauses import change_approvers, pause_settled, record_not_run, settle_all
from connections.actions import connection_ready
from connections.models import Connection, Server
from connections.narrow_shares import narrow_share_extended, narrowly_shared_connections
from tools.calls.gates import CHANGED_WHILE_WAITING, approval_fingerprint, tool_approvers
from tools.calls.records import cancel_calls
from tools.catalog import PROVIDERS, find_usable_tool
from tools.models import EmbeddedToolSetting, ServerTool, ToolCall
from tools.tool_settings import approvers_changed

DEACTIVATED = "The member whom it ran as was deactivated."


@receiver([connection_ready, narrow_share_extended])
def resume_calls_that_wait_for(connection: Connection, **_: Any) -> None:
    waiting = Pause.objects.filter(kind=Pause.Kind.CONNECTION, subject=str(connection.server_id))
    served = [
        pause.pk
        for pause in waiting.pending().select_related("member")
        if _can_serve(connection, pause)
    ]
    settle_all(waiting.filter(pk__in=served), Pause.Status.ANSWERED)


@receiver(share_changed, sender=Connection)
def resume_calls_after_share(target: Connection, **_: Any) -> None:
    resume_calls_that_wait_for(target)


@receiver(member_deactivated)
def cancel_calls_of_deactivated(actor: Actor, member: Member, **_: Any) -> None:
    """Cancel their waiting gateway calls (runs cancel their own), and revoke approval links."""
    waiting = ToolCall.objects.filter(member=member, status=ToolCall.Status.WAITING)
    for job in set(waiting.exclude(job__startswith="run.").values_list("job", flat=True)):
        cancel_calls(job, DEACTIVATED)
    # As an approver they may have kept the public link. The others still decide by signing in.
    for pause in Pause.objects.pending().filter(approvers=member, allow_public_access=True):
        Pause.objects.filter(pk=pause.pk).update(allow_public_access=False)
        audit(actor, "link_revoked", pause, member=member.email)


def _can_serve(connection: Connection, pause: Pause) -> bool:
    if any(each["id"] == str(connection.pk) for each in pause.details["choices"]):
        return False  # the picker offers it already
    return _may_use(pause.member, connection, pause.details.get("chain", ()))


def _may_use(member: Member, connection: Connection, chain: Collection[str]) -> bool:
    return connection.allows(member) or connection in narrowly_shared_connections(
        member, connection.server_id, chain
    )


@receiver(pause_settled)
def check_approved_call(pause: Pause, **_: Any) -> None:
    """Tell the approver at once if the call can no longer run. The call path checks too."""
    if pause.status != Pause.Status.APPROVED:
        return
    record = ToolCall.objects.filter(job=pause.job, key=pause.key).first()
    if record and (obstacle := _reason_not_to_run(pause, record)):
        record_not_run(pause, obstacle)


def _reason_not_to_run(pause: Pause, record: ToolCall) -> str | None:
    member = pause.member
    if not Member.identities.active().filter(pk=member.pk).exists():
        return "The member whom it runs as was deactivated."
    tool = find_usable_tool(member, record.name)
    if tool is None:
        return _explain_missing_tool(pause, record.name)
    via = pause.details.get("via", {})
    for kind, _, toolset_id in (key.partition(":") for key in via):
        if not PROVIDERS[kind].may_run(member, toolset_id):
            return f"The {kind} that made the call is no longer available to {member}."
    connection = None
    if record.connection_id:
        connection = Connection.objects.in_service().filter(pk=record.connection_id).first()
        chain = list(via.values())
        # Without `via`, as in an approval from before an upgrade, only the call path can tell.
        if connection is None or (
            "via" in pause.details and not _may_use(member, connection, chain)
        ):
            return f'The connection "{record.connection_name}" is no longer available to {member}.'
    is_unchanged = pause.subject == approval_fingerprint(tool, record, connection)
    return None if is_unchanged else CHANGED_WHILE_WAITING


def _explain_missing_tool(pause: Pause, name: str) -> str:
    slug, _, own_name = name.partition("_")
    server = Server.objects.filter(organization=pause.organization_id, slug=slug).first()
    if server is None and pause.details.get("server"):
        return "Its server was deleted."
    row = ServerTool.objects.filter(server=server, name=own_name).first()
    embedded = EmbeddedToolSetting.objects.filter(organization=pause.organization_id, name=name)
    if (setting := row or embedded.first()) and not setting.enabled:
        return "An admin has switched the tool off."
    if row and not row.listed:
        return "Its server no longer lists the tool."
    return f"The tool is no longer available to {pause.member}."


@receiver(approvers_changed)
def reassign_calls_without_approver(organization_id: Any = None, **_: Any) -> None:
    """Give each call whose approvers are all gone to the approvers that its tool has now."""
    named = Pause.approvers.through.objects.filter(pause=OuterRef("pk"))
    active = named.filter(member__in=Member.objects.active())
    stranded = Pause.objects.pending().approvals().filter(Exists(named), ~Exists(active))
    if organization_id:
        stranded = stranded.filter(organization=organization_id)
    for pause in stranded.with_people():
        tool = find_usable_tool(pause.member, pause.details.get("tool", ""))
        if not (tool and tool.setting):
            continue
        askers = pause.details.get("not_by", ())
        approvers = tool_approvers(tool, pause.organization_id, askers)
        # With nobody named the run-as member decides, which a rule or a step may have ruled out.
        if approvers or not (askers or pause.details.get("by_step")):
            change_approvers(pause, approvers)
