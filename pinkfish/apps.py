from django.apps import AppConfig
from django.conf import settings

from core.imports import lock_imports_by_library


class PinkfishConfig(AppConfig):
    name = "pinkfish"

    def ready(self) -> None:
        # These register themselves, and need the models to be loaded.
        from approvals.inbox import OTHER_COUNTS
        from pinkfish.access_preview import connection_shares, dialog, preview  # noqa: F401
        from pinkfish.monitor.outcomes import count_calls_to_settle

        OTHER_COUNTS.append(count_calls_to_settle)
        lock_imports_by_library()
        if settings.PINKFISH_SENDS_TRACES:
            from pinkfish.operations.traces import start_tracing

            start_tracing()
