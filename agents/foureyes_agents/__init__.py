"""The role agents, the model calls of their skills, and the adapters for AgentChat."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foureyes_agents.agentchat.graphflow.importer import import_graphflow
    from foureyes_agents.agentchat.stream import stream_run

__all__ = ["import_graphflow", "stream_run"]
_MODULES = {"import_graphflow": "graphflow.importer", "stream_run": "stream"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A worker with no AgentChat skill does not pay for importing it."""
        if name not in __all__:
            raise AttributeError(f"module 'foureyes_agents' has no attribute '{name}'")
        return getattr(import_module(f"foureyes_agents.agentchat.{_MODULES[name]}"), name)
