from django.apps import AppConfig


class PinkfishConfig(AppConfig):
    name = "pinkfish"

    def ready(self) -> None:
        # These register themselves, and need the models to be loaded.
        from pinkfish.access_preview import connection_shares, dialog, preview  # noqa: F401
