from agents.models.agent import Agent, AgentTemplate, AgentVersion
from agents.models.costs import Budget, DailyUsage, Reservation
from agents.models.language_model import LanguageModel
from agents.models.testing import StoredCase, Trial

__all__ = [
    "Agent",
    "AgentTemplate",
    "AgentVersion",
    "Budget",
    "DailyUsage",
    "LanguageModel",
    "Reservation",
    "StoredCase",
    "Trial",
]
