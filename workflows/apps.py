from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        from runs.engine import PROGRAMS
        from tools import catalog
        from workflows.provider import WorkflowTools
        from workflows.steps import run_workflow

        PROGRAMS["workflow"] = run_workflow
        catalog.register(WorkflowTools())
