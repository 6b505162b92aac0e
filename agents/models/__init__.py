from agents.models.agent import Agent, AgentTemplate, AgentVersion
from agents.models.language_model import LanguageModel, ModelUsage

__all__ = ["Agent", "AgentTemplate", "AgentVersion", "LanguageModel", "ModelUsage"]
