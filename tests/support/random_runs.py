"""Random definitions, and random events for their runs."""

from datetime import timedelta

from foureyes import InvalidInput
from foureyes.engine import events
from foureyes.engine.state import OPEN
from foureyes.records import EDITION
from tests.support.engine import (
    attempt,
    child,
    effect,
    end,
    gate,
    graph_of,
    money,
    review,
    step,
    tiers,
    voter,
)

TIERS = {"10": 0, "100": 1, "1000": 2}
CHOICES = ["approve"] * 12 + ["request_changes"] * 3 + ["reject"]
BOUNDS = [{"steps": 12}, {"messages": 8}, {"time": "1h"}, {"tokens": 150}, {"tokens": 150}, {}, {}, {}]


def random_graph(random, first=None, propose=None):
    """Proposes nodes at random, and keeps those that the rules accept."""
    nodes, propose = [*(first or [child("kid", spawns=["kid"])]), step("n0")], propose or random_nodes
    bounds = {"depth": 2, "fan_out": 4, **random.choice(BOUNDS)}
    graph = graph_of(*nodes, bounds=bounds)
    for number in range(1, random.choice([5, 9, 14])):
        proposed = propose(random, graph, f"n{number}")
        try:
            graph = graph_of(*nodes, *proposed, bounds=bounds)
        except InvalidInput:
            continue
        nodes += proposed
    return graph


def random_nodes(random, graph, name):
    names = list(graph.static)
    sources = dict.fromkeys(random.choices([names[-1]] * 3 + names, k=random.choice([1, 1, 2, 3])))
    above = {it for source in sources for it in (source, *graph.shape.ancestors[source])}
    path = [graph.nodes[it] for it in names if it in above]
    work = [it.name for it in path if it.kind != "gate"] or ["request"]
    redo, subject = sorted(random.choices(work, k=2), key=work.index)

    def condition(chance, *more):
        return f"{random.choice(['request', *work, *more])}.flag" if random.random() < chance else None

    after = [
        {"step": it, "when": f"{it}.flag" if it in work and random.random() < 0.15 else None}
        | {"optional": random.random() < 0.3}
        for it in sources
    ]
    place = {"join": random.choice(["all", "all", "any"]), "when": condition(0.1)}
    sees = random.sample(["request", *work, {"step": redo, "last": 2}], 2)
    quorum = random.choice([1, 2, tiers(f"{subject}.sum", TIERS)])
    loop = {"to": random.choice([name, *work]), "when": f"{name}.again", "max_rounds": 3}
    spawner = {"spawns": ["kid"], "on_dead_child": random.choice(["wait", "continue"])}
    check = gate(name, after, subject, redo=redo, quorum=quorum, expires="1h", **place)
    return random.choice(
        [
            [step(name, after, sees=sees, on_failure=random.choice(["block", "stop"]), **place)],
            [step(name, random.choice([after, None]))],
            *[[step(name, after, loops=[loop], **place)]] * 2,
            [step(name, after, stops=[{"when": f"!{name}.flag", "stop_reason": "enough"}], **place)],
            [step(name, after, **spawner, **place)],
            [
                step(name, after, **spawner),
                step(f"{name}_join", name, sees=[{"step": name, "spawned": True}]),
            ],
            [
                step(name, after, when=f"{subject}.again"),
                step(f"{name}_else", after, when=f"!{subject}.again"),
            ],
            [review(name, after, subject, redo=redo, **place)],
            [check],
            *[[check, effect(f"{name}_act", name, name, subject)]] * 2,
            *[[end(name, after, **place)]] * (len(names) > 8),
        ]
    )


def random_event(random, engine):
    """Mostly what the run is waiting for."""
    if random.random() < 0.02:
        engine.now += timedelta(minutes=40)
    if random.random() < 0.01:
        return events.Cancelled("operator", engine.store({"reason": "r"}))
    if random.random() < 0.02:
        return events.Upgraded(EDITION, needs_person=False)
    if (unsettled := engine.run.progress.unsettled) and random.random() < 0.7:
        name, round = random.choice(unsettled).split(".")
        output, seconded_by = random.choice([None, engine.store({})]), random.choice([[], ["dee"]])
        return events.Settled(
            attempt(name), int(round), output, 0, seconded_by, "run" if seconded_by else None
        )
    if random.random() < 0.6 and engine.run.state != "finished":
        return helpful_event(random, engine)
    open = engine.named(*OPEN)
    name = random.choice(
        open if open and random.random() < 0.8 else [*engine.graph.nodes, *engine.named("done")]
    )
    state = engine.steps.get(engine.run.key_of(name))
    if state and state.gate and random.random() < 0.9:
        who = random.choice(["maker", "ann", "ann", "bob", "bob", "cy", "outsider"])
        digest = random.choice(list(engine.values)) if random.random() < 0.15 else state.gate.digest
        round = state.round + random.choice([0] * 10 + [-1, 1])
        groups = ("legal",) if who == "outsider" else ("risk",)
        return events.Voted(
            name, round, voter(who, *groups), random.choice(CHOICES), digest, engine.store({"reason": "r"})
        )
    reservation = str(random.randrange(3))
    is_effect = engine.graph.node_of(name).kind == "effect"
    return random.choice(
        [
            *[events.Died(attempt(name), "error", None, exhausted=True)] * 2,
            events.Redriven(name, "operator"),
            events.Expired(name, state.round if state else 1),
            *[events.Reserve(attempt(name), reservation, 60, 0)] * 4,
            events.Spent(name, reservation, 30, 0),
            events.Lapsed(name),
            events.Tick(),
            events.Paused(random.random() < 0.3, "operator", engine.store({})),
            *[
                events.Overridden(
                    name, _completed(random, engine, name, []).output, 0, "", ["cy", "dee"], "run"
                )
            ]
            * 2,
            *[events.EffectStarted(attempt(name))] * 4 * is_effect,
            *[events.StartReturned(attempt(name))] * is_effect,
            *[events.WentStale(attempt(name), engine.store({}))] * is_effect,
            *[_completed(random, engine, name, _spawns(random, engine, wild=True))] * 2,
        ]
    )


def helpful_event(random, engine, name=None):
    """What a worker, a checker, an operator or the host's sweep would do to move the run on."""
    if engine.run.progress.ending and engine.run.progress.timer:
        return events.Tick([it.name for it in engine.steps.values() if it.root and it.state in OPEN][:2])
    if engine.run.state == "paused":
        return events.Paused(False, "operator", engine.store({}))
    step = engine.step(name or random.choice(engine.named("queued", "dead", "waiting")))
    if step.state == "dead":
        return events.Redriven(step.name, "operator")
    if step.gate:
        who = f"person{len(engine.values)}"
        choice = random.choice(CHOICES)
        return events.Voted(
            step.name, step.round, voter(who), choice, step.gate.digest, engine.store({"reason": "r"})
        )
    if step.started and random.random() < 0.3:
        return events.Died(attempt(step.name), "error", None)
    if step.approval and not engine.run.progress.ending and random.random() < 0.8:
        return _at_an_effect(random, engine, step)
    may_spawn = getattr(engine.graph.node_of(step.name), "spawns", ()) and step.depth < 2
    return _completed(random, engine, step.name, _spawns(random, engine, wild=False) if may_spawn else [])


def _at_an_effect(random, engine, step):
    if not step.started:
        engine.now += timedelta(hours=random.choice([0] * 7 + [2]))
        return events.EffectStarted(attempt(step.name))
    return random.choice(
        [
            events.StartReturned(attempt(step.name)),
            events.Cancelled("operator", engine.store({})),
        ]
    )


def _spawns(random, engine, *, wild):
    count = random.randrange(6 if wild else 4)

    def some(before):
        return [it for it in range(count + 1 if wild else before) if random.random() < (0.1 if wild else 0.3)]

    return [engine.spawn("kid", sees=some(at), after=some(at)) for at in range(count)]


def _completed(random, engine, name, spawns):
    return events.Completed(attempt(name), random_output(random, engine), spawns=spawns)


def random_output(random, engine):
    amount = random.choice(["10", "10.01", "100", "100.01", "1000"] * 4 + ["1000.01"])
    flags = {"flag": random.random() < 0.9, "again": random.random() < 0.35}
    return engine.store({**flags, "sum": money(amount), "decision": random.choice(CHOICES)})
