"""An agent or a workflow, where the two are treated alike."""

from agents.models import Agent, AgentVersion
from workflows.models import Workflow, WorkflowVersion

Target = Agent | Workflow
Version = AgentVersion | WorkflowVersion

# By the first part of a key such as `agent:<id>`.
TARGETS: dict[str, type[Target]] = {"agent": Agent, "workflow": Workflow}
