"""Effects that were withdrawn after they had started, until a lookup or two operators say what they did."""

from foureyes.engine import events, undoing
from foureyes.engine.state import Assignment, Shown, StepState
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict
from foureyes.ids import StepId
from foureyes.records import HOST_ROLES, Entry, EventType


def unknown(step: StepState) -> str:
    """What a run's detail says of it, until it is settled."""
    return f"the outcome of '{step.name}' is unknown"


def keep_track(walk: Walk, step: StepState) -> bool:
    """The host's own effects commit with their result, so one that has none changed nothing."""
    if walk.graph.work_of(step.name).role in HOST_ROLES:
        return False
    walk.progress.unsettled = [*walk.progress.unsettled, step.key]
    return True


def find_unsettled(walk: Walk) -> None:
    """The first edition kept no track of them, and deleted their deliveries. Each gets a new one."""
    walk.progress.unsettled = []
    for name, rounds in walk.progress.rounds.items():
        if node := walk.graph.effects.get(name):
            for step in walk.steps(f"{name}.{round}" for round in range(1, rounds + 1)):
                if step.started and step.state in ("failed", "cancelled") and keep_track(walk, step):
                    gate = walk.step(step.approval or "").gate
                    assert gate is not None
                    id = StepId(walk.run.id, name, step.round)
                    plan = Shown(walk.graph.traits[name].sources[0], [gate.digest], [0])
                    walk.assignments[step.key] = Assignment(id, node, [plan])


def settle(walk: Walk, event: events.Settled) -> None:
    """It changes what is known of the step, and moves the run no further unless an undo waited for it."""
    progress, by = walk.progress, event.by
    if (key := f"{by.name}.{event.round}") not in progress.unsettled:
        _settle_dead(walk, event)
        return
    step = walk.step(key)
    progress.unsettled = [it for it in progress.unsettled if it != key]
    data = {"step": walk.id_of(step), "applied": event.output is not None}
    if event.seconded_by:
        data |= {"seconded_by": event.seconded_by, "change": event.change}
        walk.withdrawn.append(walk.id_of(step))
    else:
        data["attempt"] = by.number
        step = step.changed(attempts=by.number)
    if event.output is None:
        walk.put(step.changed(started=False))
    else:
        data["bytes"] = event.size
        walk.put(step.changed(state="done", output=event.output, order=progress.messages, size=event.size))
        progress.messages += 1
    role = walk.graph.work_of(step.name).role
    walk.entries.append(Entry(EventType.EFFECT_SETTLED, data, by.principal, role, by.worker, event.output))
    known = f"'{step.name}' had started, and was {'applied' if event.output else 'not applied'}"
    if progress.ending:
        stop_reason, detail, output = progress.ending
        progress.ending = [stop_reason, detail.replace(unknown(step), known), output]
    elif walk.run.detail:
        walk.run = walk.run._replace(detail=walk.run.detail.replace(unknown(step), known))


def _settle_dead(walk: Walk, event: events.Settled) -> None:
    name = event.by.name
    is_meant = event.seconded_by and event.output is None and walk.rounds_of(name) == event.round
    if not (is_meant and (step := walk.latest(name)).state == "dead" and undoing.is_due(walk, step)):
        raise Conflict(f"The step '{name}' has no unknown outcome to settle.")
    data = {
        "step": walk.id_of(step),
        "applied": False,
        "seconded_by": event.seconded_by,
        "change": event.change,
    }
    walk.entries.append(Entry(EventType.EFFECT_SETTLED, data, event.by.principal, walk.graph.work[name].role))
    undoing.begin(walk, step, step.error)
