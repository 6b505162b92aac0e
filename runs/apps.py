from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from approvals import origins
        from runs.receivers import describe_runs

        origins.register("run", describe_runs)
