"""Random runs of random definitions, forked at random, on their own definition or on a longer or shorter."""

from collections import Counter
from contextlib import suppress
from copy import copy
from random import Random

import pytest

from foureyes import FoureyesError
from foureyes.engine.events import Fork, Submitted
from foureyes.engine.state import Known, Progress, RunState
from foureyes.evidence.explain import explain
from foureyes.evidence.replay import replay
from foureyes_host.runs.forks.selection import Selection
from tests.support import random_cases
from tests.support.engine import Engine, graph_of

pytestmark = pytest.mark.slow

GRAPHS = 60


def play(random, engine, events):
    for _ in range(events):
        if engine.run.state != "finished":
            with suppress(FoureyesError):
                engine.apply(random_cases.helpful_event(random, engine))


def begun(graph, source, event, request):
    engine = copy(source)
    vars(engine).update(graph=graph, steps={}, entries=[], records=[], assigned={})
    engine.run = RunState("run", "maker", request, Progress())
    return engine, engine.apply(event)


def fork_of(first, graph, from_step):
    """As the host makes one. `None` if it would refuse."""
    run, known = first.run._replace(id="first"), Known(first.steps, first.values, first.steps)
    undone = [f"first.{it.undoes}" for it in first.steps.values() if it.undoes and it.state == "done"]
    selection = Selection(run, known, first.graph, graph, from_step, undone)
    while True:
        event = Submitted(fork=Fork("first", from_step, "operator", first.store({}), selection.steps()))
        fork, trial = begun(graph, first, event, run.progress.current(run.request))
        if trial.run.stop_reason:
            return None
        if not selection.revise(trial):
            return fork


def check(first, fork, from_step, seen):
    graph, steps = fork.graph, fork.steps.values()
    kept = {it.name for it in steps if it.kept_from and not it.root}
    ran = {it.name for it in steps if not it.kept_from and it.name in graph.static}
    assert from_step not in kept and not kept & ran
    for name in kept:
        assert not graph.shape.ancestors[name] & {from_step, *ran}
        if graph.static[name].subject:
            assert any(graph.static[it].gate and name in graph.shape.ancestors[it] for it in kept)
    for it in filter(lambda it: it.kept_from, steps):
        origin = first.steps[it.kept_from.partition(".")[2]]
        assert (origin.state, it.output) == (
            "done",
            origin.output and first.run.progress.current(origin.output),
        )
        seen["spawned" if it.root else "round" if it.round > 1 else graph.static[it.name].kind] += 1


def test_a_fork_keeps_only_what_precedes_all_that_it_does_again_and_then_runs_and_replays():
    seen = Counter()
    for seed in range(GRAPHS):
        random = Random(seed)
        graph = random_cases.random_graph(random)
        data, graphs = graph.definition.model_dump(mode="json"), [graph]
        with suppress(FoureyesError):
            graphs.append(graph_of(*data["nodes"][: -random.randint(1, 3)], bounds=data["bounds"]))
        for _ in range(4):
            old, new = random.choice(graphs), random.choice(graphs)
            first = Engine(old, {"flag": True, "again": False, "sum": {"amount": "5.00", "currency": "USD"}})
            play(random, first, random.choice([10, 60]))
            if first.run.progress.ending or any(it.is_applying for it in first.steps.values()):
                continue
            from_step = random.choice(["", "", *new.static])
            if fork := fork_of(first, new, from_step):
                check(first, fork, from_step, seen)
                play(random, fork, 60)
                for name, it in new.effects.items():
                    if f"'{name}' has no unused approval" in (fork.run.detail or ""):
                        assert not fork.step(it.gate).kept_from, seed
                for it in fork.steps.values():
                    assert not it.approval or fork.steps[it.approval].gate.outcome == "approved", seed
                definition = new.definition.model_dump(mode="json")
                assert replay(definition, fork.records).difference is None, seed
                assert explain(definition, fork.records)
    assert {"spawned", "round", "step", "gate", "effect", "event", "form", "timer", "run"} <= seen.keys()
