"""A role's language model: its settings, and structured answers with tools, repairs and records."""

from foureyes_agents.models.chat import ChatModel
from foureyes_agents.models.configured import model_for
from foureyes_agents.models.failures import ModelUnavailable

__all__ = ["ChatModel", "ModelUnavailable", "model_for"]
