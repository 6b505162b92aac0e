from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        # These need the models to be loaded.
        from runs.engine import PROGRAMS
        from runs.models import RUNNABLES
        from tools import catalog
        from workflows.models import Workflow
        from workflows.provider import WorkflowTools
        from workflows.steps import run_workflow

        PROGRAMS["workflow"] = run_workflow
        RUNNABLES["of_workflow__workflow"] = Workflow
        catalog.register(WorkflowTools(Workflow))
