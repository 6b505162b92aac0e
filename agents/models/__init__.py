from agents.models.agent import Agent, AgentTemplate, AgentVersion
from agents.models.language_model import LanguageModel, ModelUsage
from agents.models.testing import StoredCase, Trial

__all__ = [
    "Agent",
    "AgentTemplate",
    "AgentVersion",
    "LanguageModel",
    "ModelUsage",
    "StoredCase",
    "Trial",
]
