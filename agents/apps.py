from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        from agents.access import dialog, impact, receivers  # noqa: F401
        from agents.delegation import AgentTools
        from agents.destinations import check_destination
        from agents.loop import run_agent
        from agents.runs.engine import PROGRAMS
        from tools import catalog
        from tools.gates import register_approval_rule

        PROGRAMS["agent"] = run_agent
        catalog.register(AgentTools())
        register_approval_rule(check_destination)
