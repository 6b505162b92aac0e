from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from approvals import origins
        from runs.destinations.rule import check_destinations
        from runs.receivers import describe_runs
        from tools.calls.gates import register_approval_rule

        origins.register("run", describe_runs)
        register_approval_rule(check_destinations)
