from importlib import import_module

from django.apps import AppConfig

from triggers.folders import kind_apps


class TriggersConfig(AppConfig):
    name = "triggers"

    def ready(self) -> None:
        from triggers.lifecycle import receivers  # noqa: F401
        from triggers.review import dependencies  # noqa: F401

        for app in kind_apps():
            import_module(f"{app}.kind")
