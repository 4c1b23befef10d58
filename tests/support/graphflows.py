"""GraphFlows of assistants, written as their edges."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow

ANY = "any"


def assistant(name, model):
    return AssistantAgent(name, model, system_message=name)


def graph(*edges, start=None, agents=None, until=lambda: None, **options):
    """A `build`. An edge is "source target", or that with its condition and, if any, its activation group."""

    def build(ctx):
        builder = DiGraphBuilder()
        for edge in edges:
            ends, condition, group = (edge, None, None) if isinstance(edge, str) else (*edge, None)[:3]
            for name in ends.split():
                if name not in builder.nodes:
                    builder.add_node((agents or {}).get(name, assistant)(name, ctx.model_client))
            builder.add_edge(*ends.split(), condition, group, ANY if group == ANY else None)
        if start:
            builder.set_entry_point(start)
        return GraphFlow(
            builder.get_participants(), builder.build(), termination_condition=until(), **options
        )

    return build
