from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        # These need the models to be loaded.
        from runs.display.layouts import LINKS, PICTURES
        from runs.engine import PROGRAMS
        from runs.models import RUNNABLES
        from tools import catalog
        from tools.calls.gates import register_approval_rule
        from tools.embedded.provider import OTHER_SERVICE_MODULES
        from workflows import receivers  # noqa: F401
        from workflows.builder import in_chat
        from workflows.dependencies import run_annotations
        from workflows.models import TARGETS, Workflow
        from workflows.picture import draw_run
        from workflows.provider import WorkflowTools
        from workflows.steps import run_workflow

        PROGRAMS["workflow"] = run_workflow
        PICTURES["workflow"] = draw_run
        LINKS.update(dict.fromkeys(in_chat.SAVING_TOOLS, in_chat.link_to_draft))
        register_approval_rule(in_chat.ask_before_colleagues_draft)
        register_approval_rule(in_chat.ask_before_new_addresses)
        OTHER_SERVICE_MODULES.append("workflows.builder.service")
        RUNNABLES["of_workflow__workflow"] = Workflow
        catalog.register(WorkflowTools(Workflow))
        catalog.ANNOTATORS.update(dict.fromkeys(TARGETS, run_annotations))
