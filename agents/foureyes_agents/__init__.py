"""The role agents, the model calls of their skills, and the adapters for AgentChat."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foureyes_agents.agentchat.stream import stream_run

__all__ = ["stream_run"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A worker with no AgentChat skill does not pay for importing it."""
        if name not in __all__:
            raise AttributeError(f"module 'foureyes_agents' has no attribute '{name}'")
        from foureyes_agents.agentchat.stream import stream_run

        return stream_run
