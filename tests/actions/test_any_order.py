"""Whatever happens to steps that act, and in whatever order, the transition function keeps its promises."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import count
from random import Random

import pytest

from foureyes import FoureyesError, InvalidInput, Refused
from foureyes.engine import events
from foureyes.engine.state import OPEN
from foureyes.evidence.replay import replay
from tests.support.engine import Engine, attempt, child, graph_of, money, step, tiers, voter

NEEDED = {"10": 0, "100": 1, "1000": 2}
APPROVAL = {"group": "risk", "quorum": tiers("subject.sum", NEEDED), "expires": "1h"}
PAY = {
    "kind": "action",
    "name": "pay",
    "role": "apply",
    "skill": "pay",
    "approval": APPROVAL,
    "max_rounds": 3,
}
BOUNDS = [{}, {}, {"steps": 9}, {"messages": 4}, {"time": "3h"}, {"tokens": 150}]


def graph_with(bounds):
    loops = [{"to": "first", "when": "first.again", "max_rounds": 3}]
    first = step("first", actions=["pay"], spawns=["kid"], loops=loops)
    return graph_of(first, step("beside", actions=["pay"]), child("kid", actions=["pay"]), PAY, bounds=bounds)


def event_for(random, engine, calls):
    name = random.choice(engine.named("queued", "waiting", "dead") or ["first"])
    it, by, reason = engine.step(name), attempt(name), engine.store({"reason": "r"})
    done = events.Completed(by, engine.store({"again": random.random() < 0.5}))
    if engine.run.progress.ending and engine.run.progress.timer and random.random() < 0.5:
        return events.Tick([it.name for it in engine.steps.values() if it.root and it.state in OPEN][:2])
    if random.random() < 0.01:
        return events.Cancelled("operator", reason)
    if random.random() < 0.05:
        engine.now += timedelta(minutes=61)
        return events.Expired(name, it.round)
    if it.state == "dead":
        overridden = events.Overridden(name, done.output, 0, "", ["cy", "dee"], "run")
        return random.choice([events.Redriven(name, "operator"), overridden])
    if it.gate:
        choice = random.choice(["approve"] * 6 + ["reject", "request_changes"])
        return events.Voted(name, 1, voter(f"person{next(calls)}"), choice, it.gate.digest, reason)
    died = events.Died(by, "error", None)
    if it.caller:
        ways = [done] * 5 + [events.StartReturned(by)] if it.started else [events.EffectStarted(by)] * 6
        return random.choice([*ways, died, events.WentStale(by, reason)])
    plans = [
        {"sum": money(random.choice([*NEEDED, "10", "1001"]))} for _ in range(random.choice([0, 1, 1, 3]))
    ]
    parked = events.Parked(by, [events.Ask("pay", engine.store(it), next(calls)) for it in plans])
    spawned = done._replace(spawns=[engine.spawn("kid")] * 2 * (name == "first"))
    return random.choice([parked, parked, parked, done, spawned, died, events.Reserve(by, "1", 60, 0)])


def check(engine, seen):
    steps, has_refused, used = engine.steps.values(), False, Counter()
    assert Counter(it.state for it in steps if it.state in OPEN) == engine.run.progress.open
    for it in engine.entries:
        if it.event_type == "gate.opened":
            needed = NEEDED[engine.values[it.data["digest"]]["sum"]["amount"]]
            assert it.data["quorum"] >= max(needed, has_refused, "repeats" in it.data)
            seen["repeats"] += "repeats" in it.data
        has_refused |= it.event_type == "gate.closed" and it.data["outcome"] not in ("approved", "withdrawn")
        if it.event_type == "action.answered":
            used[it.data["call"]] += 1
            seen[it.data["outcome"]] += 1
    assert set(used.values()) <= {1}
    effects = [it for it in steps if it.caller and not it.gate]
    assert len({it.approval for it in effects}) == len(effects)
    for gate in (engine.steps[it.approval].gate for it in effects):
        assert gate.outcome == "approved" and len(set(gate.approvers)) >= gate.quorum
    for it in steps:
        if it.caller and it.state in OPEN and not engine.run.progress.ending:
            assert it.key in engine.steps[it.caller].awaited.values()


@pytest.mark.long
def test_every_run_finishes_replays_and_applies_only_what_was_approved():
    seen = Counter()
    graphs = [*map(graph_with, BOUNDS)]
    for seed in range(160):
        random, calls = Random(seed), count(1)
        engine = Engine(random.choice(graphs))
        try:
            for _ in range(3_000):
                with suppress(FoureyesError):
                    engine.apply(event_for(random, engine, calls))
                if engine.run.state == "finished":
                    break
            check(engine, seen)
            assert engine.run.state == "finished"
            replayed = replay(engine.graph.definition.model_dump(mode="json"), engine.records)
            assert (replayed.difference, replayed.steps) == (
                None,
                {k: it.state for k, it in engine.steps.items()},
            )
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
        seen[engine.run.stop_reason] += 1
    outcomes = {"applied", "rejected", "changes_requested", "expired", "stale", "not_allowed", "repeats"}
    endings = {"completed", "cancelled", "max_rounds", "max_steps", "max_messages", "timed_out", "max_tokens"}
    assert (outcomes | endings) - (+seen).keys() == set()


@pytest.mark.parametrize("asks", [[("pay", 2), ("pay", 2)], [("pay", 1)], [("first", 2)], [("other", 2)]])
def test_a_request_with_a_used_number_or_for_an_unlisted_action_is_refused(asks):
    engine = Engine(graph_with({}))
    too_much = engine.store({"sum": money("1001")})
    engine.apply(events.Parked(attempt("first"), [events.Ask("pay", too_much, 1)]))
    with pytest.raises((InvalidInput, Refused)):
        engine.apply(events.Parked(attempt("first"), [events.Ask(it, too_much, call) for it, call in asks]))
