from django.apps import AppConfig


class ChatAppsConfig(AppConfig):
    name = "triggers.chat_apps"

    def ready(self) -> None:
        from approvals import origins
        from triggers.chat_apps import receivers, repliers  # noqa: F401

        origins.register(repliers.JOB, repliers.describe_requests)
