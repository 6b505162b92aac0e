from django.apps import AppConfig

from core.imports import lock_imports_by_library


class PinkfishConfig(AppConfig):
    name = "pinkfish"

    def ready(self) -> None:
        # These register themselves, and need the models to be loaded.
        from pinkfish.access_preview import connection_shares, dialog, preview  # noqa: F401

        lock_imports_by_library()
