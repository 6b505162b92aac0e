import threading

from django.apps import AppConfig
from django.db.models.signals import post_delete


class ToolsConfig(AppConfig):
    name = "tools"

    def ready(self) -> None:
        from accounts.models.shareable import shareable_kinds
        from connections.client import on_tools_changed
        from core.background import app
        from tools import catalog, receivers  # noqa: F401
        from tools.calls.gates import register_approval_rule
        from tools.consent.rule import RISKS, ask_before_first_use, forget_deleted
        from tools.servers import sync
        from tools.servers.provider import ServerTools

        def sync_soon(session_key: str) -> None:
            task = (sync.SYNC_TASK, [session_key.partition(":")[0]])
            # Off the outbound loop, which must not wait for the broker.
            threading.Thread(target=app.send_task, args=task, daemon=True).start()

        catalog.register(ServerTools())
        on_tools_changed(sync_soon)
        register_approval_rule(ask_before_first_use)
        for kind in RISKS:
            post_delete.connect(forget_deleted, sender=shareable_kinds()[kind])
