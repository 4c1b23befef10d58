"""Branches, joins, loops and views, in the transition function."""

import itertools
from datetime import timedelta

import pytest

from foureyes.engine.events import Cancelled, EffectStarted
from tests.support.engine import Engine, attempt, effect, end, gate, graph_of, step


def edge(source, when=None, **fields):
    return {"step": source, "when": when, **fields}


def loop(to, when, max_rounds=3):
    return {"to": to, "when": when, "max_rounds": max_rounds}


def ran(engine):
    return [it.key for it in sorted(engine.steps.values(), key=lambda it: it.position)]


@pytest.mark.parametrize("order", list(itertools.permutations("bcd")))
def test_branches_run_side_by_side_and_a_join_waits_for_them_all(order):
    branches = [step(name, "a") for name in "bcd"]
    engine = Engine(graph_of(step("a"), *branches, step("join", [*"bcd"], sees=[*"bcd"])))
    engine.complete("a")
    for done, name in enumerate(order):
        assert engine.queued == sorted(order[done:])
        engine.complete(name, name.upper())
    assert engine.shown("join") == ["B", "C", "D"]
    run = engine.complete("join", "all")
    assert (run.stop_reason, engine.values[run.output]) == ("completed", "all")


@pytest.mark.parametrize(
    ("flag", "taken", "shown"), [(True, ["b", "b2"], ["b2", None]), (False, ["c"], [None, "c"])]
)
def test_a_branch_that_is_not_taken_releases_the_join(flag, taken, shown):
    """G4."""
    either = [step("b", "a", when="a.flag"), step("b2", "b"), step("c", edge("a", "!a.flag"))]
    engine = Engine(graph_of(step("a"), *either, step("join", ["b2", "c"], sees=["b2", "c"])))
    engine.complete("a", {"flag": flag})
    for name in taken:
        assert engine.queued == [name]
        engine.complete(name, name)
    assert (engine.queued, engine.shown("join")) == (["join"], shown)


@pytest.mark.parametrize("order", ["bc", "cb"])
@pytest.mark.parametrize("verdicts", [(True, True), (True, False), (False, True)])
def test_an_all_join_needs_the_condition_of_every_source_that_ran(verdicts, order):
    objections = [step(f"{it}_objects", edge(it, f"!{it}")) for it in "bc"]
    engine = Engine(
        graph_of(step("b"), step("c"), *objections, step("pay", [edge("b", "b"), edge("c", "c")]))
    )
    verdict = dict(zip("bc", verdicts, strict=True))
    for name in order:
        engine.complete(name, verdict[name])
    assert engine.queued == ([f"{it}_objects" for it in "bc" if not verdict[it]] or ["pay"])


def test_verdicts_that_satisfy_no_join_end_the_run_with_no_route():
    """G3."""
    joins = [
        step(name, [edge(it, sign + it) for it in "bc"]) for name, sign in [("pay", ""), ("decline", "!")]
    ]
    engine = Engine(graph_of(step("b"), step("c"), *joins))
    engine.complete("b", True)
    assert engine.complete("c", False).stop_reason == "no_route"


@pytest.mark.parametrize(("simple", "steps"), [(True, "a"), (False, "ab")])
def test_an_optional_edge_lets_a_branch_be_passed_over(simple, steps):
    """G4."""
    join = step("join", [edge("a", "a", optional=True), "b"])
    engine = Engine(graph_of(step("a"), step("b", edge("a", "!a")), join))
    for name in steps:
        engine.complete(name, simple)
    assert engine.queued == ["join"]


def test_a_join_that_no_branch_reaches_ends_the_run_with_no_route():
    """G3."""
    either = [step("b", "a", when="a == 'b'"), step("c", "a", when="a == 'c'")]
    engine = Engine(graph_of(step("a"), *either, step("join", ["b", "c"])))
    assert engine.complete("a", "neither").stop_reason == "no_route"
    assert ran(engine) == ["a.1"]


def test_a_branch_with_no_route_stops_its_siblings_too():
    """G3."""
    engine = Engine(graph_of(step("a"), step("b"), step("c", "a", when="a == 'go'")))
    assert engine.complete("a", "stop").stop_reason == "no_route"
    assert engine.named("cancelled") == ["b"]


def test_an_any_join_runs_once_a_round_over_branches_of_uneven_length():
    """G5."""
    uneven = [step("short", "a"), step("long", "a"), step("longer", "long")]
    join = step("join", ["short", "longer"], join="any")
    engine = Engine(
        graph_of(step("a"), *uneven, join, step("last", ["join", "long"], loops=[loop("a", "last")]))
    )
    for again in (True, False):
        for name in ("a", "short", "join", "long", "longer"):
            engine.complete(name)
        assert engine.queued == ["last"]
        engine.complete("last", again)
    assert [it for it in ran(engine) if it.startswith("join")] == ["join.1", "join.2"]
    assert engine.run.stop_reason == "completed"


def test_the_branch_that_an_any_join_went_on_without_is_not_the_runs_output():
    engine = Engine(graph_of(step("fast"), step("slow"), step("join", ["fast", "slow"], join="any")))
    for name in ("fast", "join", "slow"):
        engine.complete(name, name)
    assert engine.values[engine.run.output] == "join"


def test_the_first_complete_group_of_edges_starts_a_node():
    edges = [edge("a", group="both"), edge("b", group="both"), edge("c", group="alone")]
    for order in (["a", "b"], ["a", "c"]):
        engine = Engine(graph_of(step("a"), step("b"), step("c"), step("join", edges)))
        engine.complete(order[0])
        assert "join" not in engine.queued
        engine.complete(order[1])
        assert "join" in engine.queued


def test_a_node_that_loops_to_itself_starts():
    """G6."""
    engine = Engine(graph_of(step("a", loops=[loop("a", "a.again")]), step("b", "a", sees=["a"])))
    engine.complete("a", {"again": True})
    assert engine.queued == ["a"]
    engine.complete("a", {"again": False})
    assert (ran(engine), engine.shown("b")) == (["a.1", "a.2", "b.1"], [{"again": False}])


def test_two_loops_into_one_node_keep_their_own_counts():
    """G6."""
    engine = Engine(
        graph_of(
            step("a"), step("b", "a", loops=[loop("a", "b", 9)]), step("c", "b", loops=[loop("a", "c", 2)])
        )
    )
    for name, again in zip("ababcababc", [0, 1, 0, 0, 1, 0, 1, 0, 0, 1], strict=True):
        assert engine.queued == [name]
        engine.complete(name, bool(again))
    assert engine.run.stop_reason == "max_rounds"
    assert engine.run.progress.rounds == {"a": 4, "b": 4, "c": 2}


def test_a_loop_does_not_start_a_step_that_its_gate_has_not_let_through():
    guarded = [gate("g", None, "request", redo=None), step("guarded", "g")]
    engine = Engine(
        graph_of(*guarded, step("a"), step("b", ["a", "guarded"], join="any", loops=[loop("guarded", "b")]))
    )
    engine.complete("a")
    assert engine.complete("b", True).stop_reason == "no_route"
    assert "guarded.1" not in ran(engine)


def test_nothing_leaves_a_loop_until_it_is_over():
    engine = Engine(graph_of(step("a"), step("b", "a", loops=[loop("a", "b")]), step("out", "a", sees=["a"])))
    for draft, again in [("first", True), ("second", False)]:
        engine.complete("a", draft)
        assert engine.queued == ["b"]
        engine.complete("b", again)
    assert engine.shown("out") == ["second"]


def test_an_approval_does_not_carry_into_the_next_round():
    """A2."""
    nodes = [step("a"), gate("g", "a", "a"), effect("e", "g", "g", "a")]
    engine = Engine(graph_of(*nodes, step("b", "e", loops=[loop("a", "b")])))
    for plan in ("first", "second"):
        engine.complete("a", plan)
        assert (engine.run.state, engine.queued) == ("waiting", [])
        engine.vote("g")
        assert engine.shown("e") == [plan]
        engine.complete("e")
        engine.complete("b", True)
    assert [it.data["gate"] for it in engine.entries if it.data.get("skill") == "e"] == ["run.g.1", "run.g.2"]


@pytest.mark.parametrize(
    ("view", "shown"),
    [
        ({}, [1, 2, 3, 4]),
        ({"first": 2}, [1, 2]),
        ({"last": 1}, [4]),
        ({"last": 9}, [1, 2, 3, 4]),
        ({"type": "Odd"}, [1, 3]),
        ({"type": "Odd", "last": 1}, [3]),
        ({"type": "Other"}, []),
    ],
)
def test_a_step_is_shown_what_it_names_and_the_record_says_where_each_came_from(view, shown):
    rounds = step("a", loops=[loop("a", "a < 4", 9)])
    engine = Engine(graph_of(rounds, step("secret", "a"), step("b", "secret", sees=[{"step": "a", **view}])))
    for number in range(1, 5):
        engine.complete("a", number, type_name="Odd" if number % 2 else "Even")
    engine.complete("secret", "secret")
    assert engine.shown("b") == [shown]
    assert engine.entries[-1].data["inputs"] == {f"a.{it}": engine.steps[f"a.{it}"].output for it in shown}


def test_a_step_that_would_see_too_much_fails_the_run():
    engine = Engine(graph_of(step("a"), step("b", "a", sees=["a"])))
    run = engine.complete("a", size=10**9)
    assert (run.stop_reason, run.detail) == ("failed", "'b' would see more than 56 MiB")


@pytest.mark.parametrize(
    ("bounds", "stop_reason", "rounds"),
    [
        ({}, "max_rounds", 9),
        ({"steps": 3}, "max_steps", 3),
        ({"messages": 3}, "max_messages", 2),
        ({"time": "150s"}, "timed_out", 3),
    ],
)
def test_each_bound_has_its_own_stop_reason(bounds, stop_reason, rounds):
    engine = Engine(graph_of(step("a", loops=[loop("a", "a", 9)]), bounds=bounds))
    while engine.queued:
        engine.now += timedelta(minutes=1)
        engine.complete("a", True)
    assert (engine.run.stop_reason, engine.run.step_count) == (stop_reason, rounds)


@pytest.mark.parametrize(
    ("death", "stop_reason"),
    [
        ({"cause": "timed_out", "exhausted": True}, "step_timed_out"),
        ({"exhausted": True}, "max_attempts"),
        ({}, "failed"),
    ],
)
def test_a_step_that_fails_for_good_blocks_its_run_or_stops_it(death, stop_reason):
    assert Engine(graph_of(step("a"))).die("a", **death).state == "blocked"
    engine = Engine(graph_of(step("a", on_failure="stop")))
    assert (engine.die("a", **death).stop_reason, engine.step("a").state) == (stop_reason, "failed")


def test_an_ending_withdraws_the_other_branches_but_waits_for_an_effect_that_has_started():
    """A10."""
    paying = [step("a"), gate("g", "a", "a"), effect("e", "g", "g", "a")]
    engine = Engine(graph_of(*paying, gate("h", None, "request", redo=None), step("b"), end("alarm", "b")))
    engine.complete("a")
    engine.vote("g")
    engine.apply(EffectStarted(attempt("e")))
    assert engine.complete("b").state == "running"
    assert engine.step("h").gate.outcome == "withdrawn"
    engine.apply(Cancelled("operator", engine.store({})))
    run = engine.complete("e")
    assert run.stop_reason == "alarm"
    assert run.detail.endswith("'e' had started, and was applied")
