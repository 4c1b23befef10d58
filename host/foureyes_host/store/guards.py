"""What must come before each of a tenant's effects."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from foureyes.errors import Conflict
from foureyes.workflow.definition import Applier
from foureyes.workflow.graph import Graph
from foureyes.workflow.guards import Guard
from foureyes_host.store.queries import Queries


class StoredGuard(NamedTuple):
    guard: Guard
    workflow: str
    """The one that set it."""


async def load_guards(db: Queries, tenant: str) -> dict[str, StoredGuard]:
    rows = await db.fetch("get_guards", tenant)
    return {skill: StoredGuard(Guard.model_validate_json(body), workflow) for skill, workflow, body in rows}


def guards_in(graph: Graph) -> Iterator[tuple[Applier, Guard]]:
    return ((it, Guard.of(graph, it)) for name, it in graph.effects.items() if name not in graph.undos)


def check_guards(graph: Graph, guards: Mapping[str, StoredGuard]) -> None:
    for effect, own in guards_in(graph):
        if (kept := guards.get(effect.skill)) and (lack := own.lacks(kept.guard)):
            what = f"the gate '{effect.gate}'" if effect.gate else f"'{effect.name}', with no approval,"
            raise Conflict(
                f"In '{graph.name}', {what} is weaker than what '{kept.workflow}' sets for the effect "
                f"'{effect.skill}'. It needs {lack}."
            )
