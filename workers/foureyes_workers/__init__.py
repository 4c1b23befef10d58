"""The durable `AgentRuntime`, and the worker process that runs one role on it."""

from foureyes_workers.runtime import DurableRuntime

__all__ = ["DurableRuntime"]
