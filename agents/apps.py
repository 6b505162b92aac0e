from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        from agents.loop.delegation import AgentTools
        from agents.loop.program import run_agent
        from agents.loop.repeat_rules import check_replaced_write, check_unfinished_work
        from agents.models import Agent
        from runs.engine import PROGRAMS
        from runs.models import RUNNABLES
        from tools import catalog
        from tools.calls.gates import register_approval_rule

        PROGRAMS["agent"] = run_agent
        RUNNABLES["agent"] = Agent
        catalog.register(AgentTools(Agent))
        register_approval_rule(check_replaced_write)
        register_approval_rule(check_unfinished_work)
