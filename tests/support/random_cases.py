"""As random_runs.py, with waits, branches, amendments, shared approvals and undos among the rest."""

from datetime import timedelta
from decimal import Decimal
from itertools import pairwise

from foureyes.engine import events
from foureyes.engine.state import OPEN
from tests.support import random_runs
from tests.support.engine import attempt, child, effect, gate, money, step, tiers, voter, wait
from tests.support.random_runs import TIERS, random_output

PATIENCE = {"expires": "1h", "remind": "25m"}
WAITS = {
    "event": {"event": "news", **PATIENCE},
    "form": {"group": "risk", **PATIENCE},
    "timer": {"duration": "30m"},
    "run": {"workflow": "flow"},
}
ASKED = [f"asked_{it}" for it in WAITS]


def random_graph(random):
    listed = [wait(kind, f"asked_{kind}", **fields) for kind, fields in WAITS.items()]
    return random_runs.random_graph(
        random, [child("kid", spawns=["kid"], waits=ASKED), *listed], _random_nodes
    )


def _random_nodes(random, graph, name):
    nodes = random_runs.random_nodes(random, graph, name)
    after = nodes[0]["after"] if isinstance(nodes[0]["after"], list) else [{"step": [*graph.static][-1]}]
    for edge in after:
        if (outcomes := graph.static[edge["step"]].outcomes) and random.random() < 0.4:
            edge["on"] = random.sample(outcomes, random.randint(1, len(outcomes)))
    earlier = sorted(graph.shape.dominators[after[0]["step"]] | {after[0]["step"]})
    plan = random.choice(
        [it for it in earlier if graph.static[it].kind in ("step", "event", "form")] or ["n0"]
    )
    kind = random.choice(list(WAITS))
    waiting = wait(kind, name, after, **WAITS[kind], **{"input": plan} if kind == "run" else {})
    loop = {"to": random.choice([name, plan]), "when": f"{plan}.again", "max_rounds": 2}
    check = gate(
        name, after, plan, quorum=tiers(f"{plan}.sum", TIERS), expires="1h", may_lower=[f"{plan}.sum"]
    )
    chain = [name, *(f"{name}_{it}" for it in "abc")]
    shared = [
        effect(own, before, name, plan, undo=True, same_approval=before != name)
        for before, own in pairwise(chain)
    ]
    unhappy = {"step": name, "on": {"run": "failed", "timer": "done"}.get(kind, "expired")}
    refused = {"step": name, "on": ["rejected", "expired"]}
    return random.choice(
        [
            *[nodes] * 4,
            [waiting],
            [waiting | {"loops": [loop]}],
            *[[waiting, step(f"{name}_else", unhappy, sees=[plan])]] * 2,
            [step(name, after, waits=ASKED)],
            [step(name, after, spawns=["kid"])],
            [check, shared[0], step(f"{name}_else", refused, sees=[name], when=f"size({name}.reasons) < 9")],
            [check, *shared],
            *[[check | {"undo_on_failure": True}, *shared]] * 3,
            [effect(name, after, None, plan, needs_approval=False)],
        ]
    )


def _input(random, engine):
    return events.Input(random_output(random, engine), 0, [random.choice(["maker", "clerk", "cy"])])


def random_event(random, engine):
    if random.random() < 0.1:
        return events.Received("news", _input(random, engine))
    if random.random() < 0.75 and engine.run.state != "finished":
        return helpful_event(random, engine, is_lucky=False)
    if random.random() < 0.2 and (
        waits := [it for it in engine.steps.values() if engine.graph.wait_of(it.name)]
    ):
        return _at_a_wait(random, engine, random.choice(waits), random.choice(list(WAITS)))
    return random_runs.random_event(random, engine)


def helpful_event(random, engine, *, is_lucky=True):
    progress = engine.run.progress
    if engine.run.state == "paused" or (progress.ending and progress.timer):
        return random_runs.helpful_event(random, engine)
    ready = [it for it in engine.steps.values() if it.state in OPEN - {"held", "joining"} and not it.awaited]
    step = random.choice(ready)
    node = engine.graph.traits_of(step.name)
    if node and node.is_wait:
        return _at_a_wait(random, engine, step, node.kind)
    if step.gate and random.random() < 0.4:
        return _at_a_gate(random, engine, step)
    if node and node.applies:
        return _at_an_effect(random, engine, step, is_lucky)
    if node and node.waits and step.state == "queued" and not step.call and random.random() < 0.7:
        asks = [
            events.Ask(it, engine.store(None), call) for call, it in enumerate(random.sample(ASKED, 2), 1)
        ]
        return events.Parked(attempt(step.name), asks)
    return random_runs.helpful_event(random, engine, step.name)


def _at_a_wait(random, engine, step, kind):
    if kind == "timer" or (kind != "run" and random.random() < 0.5):
        engine.now += timedelta(minutes=random.choice([0, 30, 30, 60]))
        if kind == "timer" or random.random() < 0.7:
            return events.Expired(step.name, step.round)
    if kind == "event":
        return events.Received("news", _input(random, engine))
    if kind == "form":
        return events.Filled(step.name, step.round, _input(random, engine), ["risk"])
    if not step.child:
        return events.ChildStarted(step.name, "child")
    return events.ChildEnded(
        step.name, _input(random, engine), random.choice(["completed"] * 3 + ["rejected"])
    )


def _at_a_gate(random, engine, step):
    if random.random() < 0.15:
        engine.now += timedelta(hours=1)
        return events.Expired(step.name, step.round)
    plan, who = engine.values[step.gate.digest], voter(f"person{len(engine.values)}")
    vote = events.Voted(
        step.name, step.round, who, "approve", step.gate.digest, engine.store({"reason": "r"})
    )
    if random.random() < 0.3 or "sum" not in plan:
        return vote._replace(choice="reject")
    lower = {"sum": money(f"{Decimal(plan['sum']['amount']) * Decimal('0.9'):.2f}")}
    return vote._replace(amended=engine.store(plan | random.choice([lower, lower, {"note": who.principal}])))


def _at_an_effect(random, engine, step, is_lucky):
    by, error = attempt(step.name), engine.store({})
    if step.state == "dead":
        settled = events.Settled(by, step.round, None, 0, ["dee"], "change")
        return random.choice([events.Redriven(step.name, "operator"), settled])
    if random.random() < (0.15 if is_lucky else 0.35) or (
        step.key in engine.run.progress.in_doubt and random.random() < 0.7
    ):
        died = events.Died(by, random.choice(["error", "error", "unknown_outcome"]), error)
        return random.choice([died, events.WentStale(by, error)])
    return events.Completed(by, random_output(random, engine)) if step.started else events.EffectStarted(by)
