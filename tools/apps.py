import threading

from django.apps import AppConfig


class ToolsConfig(AppConfig):
    name = "tools"

    def ready(self) -> None:
        from connections.client import on_tools_changed
        from core.background import app
        from tools import catalog, receivers  # noqa: F401
        from tools.servers import sync
        from tools.servers.provider import ServerTools

        def sync_soon(session_key: str) -> None:
            task = (sync.SYNC_TASK, [session_key.partition(":")[0]])
            # Off the outbound loop, which must not wait for the broker.
            threading.Thread(target=app.send_task, args=task, daemon=True).start()

        catalog.register(ServerTools())
        on_tools_changed(sync_soon)
