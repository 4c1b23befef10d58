"""The transition function over random definitions and random events, wanted and unwanted."""

import copy
from collections import Counter, defaultdict
from datetime import timedelta
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from foureyes import FoureyesError, InvalidInput
from foureyes.engine.events import Attempt, Completed, Died, Expired, Redriven, Voted, WentStale
from foureyes.engine.state import Known
from foureyes.engine.transition import transition
from tests.support.engine import Engine, effect, end, gate, graph_of, money, review, step, tiers

TIERS = {"10": 0, "100": 1, "1000": 2}
CHOICES = ["approve"] * 9 + ["request_changes"] * 3 + ["reject"]


def random_graph(random):
    """Proposes nodes at random, and keeps those that the rules accept."""
    nodes = [step("n0")]
    graph = graph_of(*nodes)
    for number in range(1, 14):
        name, parent = f"n{number}", random.choice([nodes[-1]] * 5 + nodes)["name"]
        path = [graph.nodes[parent], *graph.ancestors(graph.nodes[parent])]
        work = [it.name for it in path if it.kind != "gate"]
        subject, redo = sorted(random.choices(work, k=2), key=work.index)
        quorum = random.choice([1, 2, tiers(f"{subject}.sum", TIERS), tiers(f"{subject}.sum", TIERS)])
        node = random.choice(
            [
                step(name, parent, sees=random.sample(["request", *work], 2)),
                review(name, parent, subject, redo=redo),
                *[gate(name, parent, subject, redo=redo, quorum=quorum, expires="1h")] * 2,
                *[effect(name, parent, it.name, it.subject) for it in path if it.kind == "gate"] * 2,
                *[end(name, parent)] * (number > 10),
            ]
        )
        if siblings := graph.successors[parent]:
            node["when"] = f"!({siblings[0].when})"
        elif random.random() < 0.4:
            node["when"] = f"{random.choice(['request', *work])}.flag"
        try:
            graph = graph_of(*nodes, node)
        except InvalidInput:
            continue
        nodes.append(node)
    return graph


def random_event(random, engine):
    """Mostly what the run is waiting for."""
    is_wild = random.random() < 0.2
    pending = [it.name for it in engine.steps.values() if it.state not in ("done", "stale")]
    name = random.choice(list(engine.graph.nodes) if is_wild or not pending else pending)
    state, attempt = engine.steps.get(name), Attempt(name, 1, "worker", None)
    if random.random() < 0.02:
        engine.now += timedelta(minutes=40)
    if state and state.gate and random.random() < 0.95:
        who = random.choice(["maker", "ann", "ann", "bob", "bob", "cy", "outsider"])
        digest = random.choice(list(engine.values)) if random.random() < 0.15 else state.gate.digest
        round = state.round + random.choice([0] * 10 + [-1, 1])
        groups = ("legal",) if who == "outsider" else ("risk",)
        return Voted(name, round, who, groups, random.choice(CHOICES), digest, engine.store({"reason": "r"}))
    if state and state.state == "dead" and not is_wild:
        return Redriven(name, "operator")
    if random.random() < 0.1:
        others = [
            Died(attempt, "error", None),
            Redriven(name, "operator"),
            Expired(name, state.round if state else 1),
        ]
        return random.choice([*others * 2, WentStale(attempt, engine.store({}))])
    amount = random.choice(["10", "10.01", "100", "100.01", "1000"] * 4 + ["1000.01"])
    output = {"flag": random.random() < 0.9, "sum": money(amount), "decision": random.choice(CHOICES)}
    return Completed(attempt, engine.store(output))


def only_what_is_needed(engine, event):
    needs = engine.graph.needs(event.attempt.name if hasattr(event, "attempt") else event.name)
    steps = {name: it for name, it in engine.steps.items() if name in needs.steps}
    digests = {it.output for name, it in steps.items() if name in needs.outputs} | {
        getattr(event, "output", None)
    }
    if "request" in needs.outputs:
        digests.add(engine.run.request)
    return Known(steps, {digest: it for digest, it in engine.values.items() if digest in digests})


def outcome(engine, known, event):
    try:
        decision = transition(engine.graph, engine.run, known, event, engine.now)
    except FoureyesError as error:
        return repr(error)
    return decision._replace(refusal=repr(decision.refusal))


def people_needed(node, plan):
    if isinstance(node.quorum, int):
        return node.quorum
    return next(people for top, people in TIERS.items() if Decimal(plan["sum"]["amount"]) <= Decimal(top))


def play(random, graph, seen):
    engine = Engine(graph, {"flag": random.random() < 0.9})
    approvers, opened_at, used = defaultdict(set), {}, set()
    events_after_the_end = 0
    for _ in range(80):
        event, before = random_event(random, engine), engine.run
        known = Known(engine.steps, engine.values)
        untouched = Known(dict(known.steps), copy.deepcopy(known.values))
        whole = outcome(engine, known, event)
        assert known == untouched
        assert outcome(engine, only_what_is_needed(engine, event), event) == whole
        if isinstance(whole, str):
            continue

        # Counted from the events alone, so that the engine's own tally is not taken on trust.
        is_eligible = isinstance(event, Voted) and event.principal not in ("maker", "outsider")
        if is_eligible and event.choice == "approve":
            since = opened_at.get((event.name, event.round))
            if since and engine.now < since + timedelta(hours=1):
                approvers[event.name, event.round, event.digest].add(event.principal)
        decision = engine.apply(event)
        for it in decision.steps:
            opened_at.setdefault((it.name, it.round), engine.now)

        if before.state == "finished":
            assert (decision.run, decision.steps, decision.assignments) == (before, [], [])
            assert {it.event_type for it in decision.entries} <= {"vote.refused"}
            if (events_after_the_end := events_after_the_end + 1) == 2:
                break
        assert (engine.run.state == "finished") == (engine.run.stop_reason is not None)
        pending = [it for it in engine.steps.values() if it.state not in ("done", "stale")]
        assert len(pending) == (engine.run.state != "finished")
        for it in decision.assignments:
            if it.node.kind == "effect":
                node, [digest] = graph.nodes[it.node.gate], it.inputs
                approval = node.name, engine.steps[node.name].round
                needed = people_needed(node, engine.values[digest])
                assert digest == engine.steps[node.subject].output
                assert len(approvers[*approval, digest]) >= needed
                assert approval not in used
                used.add(approval)
                seen.update([f"effect of {needed}", f"effect in round {approval[1]}"])
    seen[engine.run.stop_reason] += 1


def test_no_sequence_of_events_gets_round_a_gate_or_reopens_a_run():
    """A2, A3, A5, A6 and A8."""
    seen = Counter()

    @settings(derandomize=True, database=None, deadline=None, max_examples=100)
    @given(st.randoms(use_true_random=True))
    def holds(random):
        graph = random_graph(random)
        for _ in range(5):
            play(random, graph, seen)

    holds()
    reached = {"effect of 0", "effect of 1", "effect of 2", "effect in round 2"}
    assert reached | {"completed", "rejected", "expired", "max_rounds", "no_route", "stale"} <= seen.keys()
