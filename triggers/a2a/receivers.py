"""Signal receivers for the connections that A2A tasks wait for."""

from typing import Any

from django.dispatch import receiver

from accounts.models import Member
from approvals.models import Pause
from approvals.pauses import pause_opened
from connections.credentials import connection_ready
from connections.models import Connection
from runs.models import Surface
from runs.receivers import run_waiting_on
from triggers.lifecycle.state import notify_creator
from triggers.models import Trigger


@receiver(connection_ready)
def remove_duplicate_connections(connection: Connection, **_: Any) -> None:
    """A caller has no picker, so a form that was sent twice must not leave them two."""
    if connection.owner and connection.owner.is_outside:
        Member.identities.select_for_update(no_key=True).filter(pk=connection.owner.pk).first()
        own = Connection.objects.filter(owner=connection.owner, server=connection.server_id)
        own.exclude(pk=connection.pk).delete()


@receiver(pause_opened)
def ask_owner_to_connect(pause: Pause, **_: Any) -> None:
    if pause.kind != Pause.Kind.CONNECTION:
        return
    runs = run_waiting_on(pause).filter(surface=Surface.A2A)
    for trigger in Trigger.objects.filter(firings__run__in=runs, owner=pause.member_id):
        server = pause.details["server"]
        notify_creator(trigger, f"A task waits for your connection to “{server}”, under Approvals.")
