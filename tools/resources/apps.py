from django.apps import AppConfig


class ResourcesConfig(AppConfig):
    name = "tools.resources"

    def ready(self) -> None:
        from tools import catalog
        from tools.discovery import sources
        from tools.resources.access import Resources, resource_entries

        catalog.register(Resources())
        sources.register("resource", resource_entries)
