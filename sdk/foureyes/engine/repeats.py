"""Effects that a fork would apply again. A person must approve each, at a gate that shows the first."""

from foureyes.engine.state import Progress
from foureyes.engine.walk import Walk
from foureyes.workflow.definition import Applier
from foureyes.workflow.graph import Graph


def gates_before(graph: Graph, effect: Applier) -> set[str]:
    """Its own gate or, if it has none, those that every way to it passes."""
    return {effect.gate} if effect.gate else graph.shape.dominators[effect.name] & graph.gates.keys()


def earlier_at(graph: Graph, progress: Progress, gate: str) -> dict[str, str]:
    """The skill of each effect that passing this gate could repeat, by its step's id, oldest run first."""
    repeats = (it for it in graph.effects.values() if it.skill in progress.applied)
    skills = (it.skill for it in repeats if gate in gates_before(graph, it))
    found = [(id, skill) for skill in skills for id in progress.applied[skill]]
    return dict(sorted(found, key=lambda it: it[0].partition(".")[0]))


def check_approved(walk: Walk, effect: Applier) -> None:
    """For an effect with no gate of its own. Raises `Ending` if it is a repeat that nobody has approved."""
    if earlier := walk.progress.applied.get(effect.skill):
        passed = filter(None, map(walk.finished, sorted(gates_before(walk.graph, effect))))
        if not any(it.gate and it.gate.outcome == "approved" for it in passed):
            raise walk.ending(
                "failed", f"'{effect.name}' would repeat {earlier[0]}, and nobody approved that"
            )
