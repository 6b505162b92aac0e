from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save


class DiscoveryConfig(AppConfig):
    name = "tools.discovery"

    def ready(self) -> None:
        from accounts.models.shareable import shareable_kinds
        from tools import catalog
        from tools.discovery import sources
        from tools.discovery.provider import DiscoveryTools
        from tools.discovery.receivers import delete_vectors, raise_tools_revision
        from tools.discovery.sources import connection_entries

        catalog.register(DiscoveryTools())
        sources.register("connection", connection_entries)
        post_save.connect(raise_tools_revision, sender="connections.Server")
        for model in shareable_kinds().values():
            post_delete.connect(delete_vectors, sender=model)
