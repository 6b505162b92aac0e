"""What the call path does when a connection appears or a member leaves."""

from typing import Any

from django.dispatch import receiver

from accounts.audit import Actor, audit
from accounts.members import member_deactivated
from accounts.models import Member
from accounts.sharing import share_changed
from approvals.models import Pause
from approvals.pauses import settle_all
from connections.credentials import connection_ready
from connections.models import Connection
from connections.narrow_shares import narrow_share_extended, narrowly_shared_connections
from tools.calls.records import cancel_calls
from tools.models import ToolCall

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
    return connection.allows(pause.member) or connection in narrowly_shared_connections(
        pause.member, connection.server_id, pause.details.get("chain", ())
    )
