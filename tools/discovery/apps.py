from django.apps import AppConfig
from django.db.models.signals import post_delete


class DiscoveryConfig(AppConfig):
    name = "tools.discovery"

    def ready(self) -> None:
        from accounts.models.shareable import shareable_kinds
        from tools import catalog
        from tools.discovery import sources
        from tools.discovery.provider import DiscoveryTools
        from tools.discovery.receivers import delete_vectors

        catalog.register(DiscoveryTools())
        sources.register("connection", sources.connection_entries)
        for model in shareable_kinds().values():
            post_delete.connect(delete_vectors, sender=model)
