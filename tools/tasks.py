from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from connections.models import Server
from core.background import app, every, send_after_commit
from tools.receivers import reassign_calls_without_approver
from tools.servers.sync import sync_server

SYNC_INTERVAL = timedelta(minutes=15)


@app.task
def sync_tools(server_id: str) -> None:
    if server := Server.objects.filter(pk=server_id).first():
        sync_server(server)


@every(seconds=60)
def sync_stale_servers() -> None:
    stale = Q(synced_at=None) | Q(synced_at__lt=timezone.now() - SYNC_INTERVAL)
    for server_id in Server.objects.filter(stale).values_list("pk", flat=True):
        send_after_commit(sync_tools.name, str(server_id))


@every(seconds=30)
def reassign_calls() -> None:
    """An approver may also leave after their successor was named."""
    reassign_calls_without_approver()
