"""The role agents, the model calls of their skills, and the adapters for AgentChat."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foureyes_agents.agentchat.graphflow.importer import import_graphflow as import_graphflow
    from foureyes_agents.agentchat.stream import stream_run as stream_run
    from foureyes_agents.draft import Draft as Draft
else:
    from foureyes.lazy import exports as _exports

    __all__, __getattr__ = _exports(
        __name__,
        {
            "agentchat.graphflow.importer": ["import_graphflow"],
            "agentchat.stream": ["stream_run"],
            "draft": ["Draft"],
        },
    )
