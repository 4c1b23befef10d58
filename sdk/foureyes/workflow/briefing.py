"""The parts of a worker's `Step` that come from its definition and its inputs."""

from collections import ChainMap
from functools import lru_cache

from foureyes.workflow.definition import Applier
from foureyes.workflow.graph import Graph
from foureyes.workflow.pinned_schemas import schemas_for


@lru_cache(maxsize=1024)
def described(graph: Graph, name: str) -> dict[str, object]:
    """What the definition says of a node's steps. A worker takes what is left out to be empty."""
    node = graph.work[name]
    optional = {
        "prompt": node.prompt,
        "policy": node.policy,
        "tools": node.tools,
        "mcp": dict(ChainMap(node.mcp, *(graph.actions[it].mcp for it in graph.traits[name].actions))),
        "actions": {graph.actions[it].skill: it for it in graph.traits[name].actions},
        "waits": graph.traits[name].waits,
        "metered": graph.is_metered,
        "decides": node.is_decision,
        "schemas": isinstance(node, Applier) and schemas_for(graph, node),
    }
    return {
        "workflow": graph.name,
        "skill": node.skill,
        "version": node.version,
        **{name: it for name, it in optional.items() if it},
        **({"effect": True, "part": node.part} if isinstance(node, Applier) else {}),
    }


def input_json(bodies: list[bytes], is_list: bool) -> str:
    return (b"[%b]" % b",".join(bodies) if is_list else bodies[0] if bodies else b"null").decode()
