from django.apps import AppConfig


class A2AConfig(AppConfig):
    name = "triggers.a2a"

    def ready(self) -> None:
        # These need the models to be loaded.
        from approvals.public_links import HIDDEN_IN_LOGS
        from triggers.a2a import connect_links, outside_callers  # noqa: F401

        HIDDEN_IN_LOGS.append(connect_links.TOKEN_PATTERN)
