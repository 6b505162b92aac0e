from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from approvals import origins
        from runs import receivers  # noqa: F401
        from runs.origins import describe_runs

        origins.register("run", describe_runs)
