import pytest

from tests.support.engine import Engine, end, gate, graph_of, money, review, step, tiers


@pytest.mark.parametrize(
    ("output", "stop_reason"),
    [
        ({"verdict": "APPROVED"}, "paid"),
        ({"verdict": "REJECTED"}, "declined"),
        ({"verdict": "NOT APPROVED"}, "no_route"),
        ({"verdict": "APPROVED\0, but only in part"}, "no_route"),
        ({"verdict\0 of another case": "APPROVED"}, "failed"),
        ({}, "failed"),
        ("APPROVED", "failed"),
    ],
)
def test_a_route_is_taken_only_when_its_typed_field_says_so(output, stop_reason):
    """G1, G3 and A14."""
    graph = graph_of(
        step("a"),
        end("paid", "a", when="a.verdict == 'APPROVED'"),
        end("declined", "a", when="a.verdict == 'REJECTED'"),
    )
    assert Engine(graph).complete("a", output).stop_reason == stop_reason


@pytest.mark.parametrize("decision", ["NOT approve", "APPROVE", True, None, ["approve"]])
def test_a_review_without_a_typed_decision_approves_nothing(decision):
    """G1."""
    engine = Engine(graph_of(step("a"), review("b", "a", "a"), end("paid", "b")))
    engine.complete("a", {})
    assert engine.complete("b", {"decision": decision}).stop_reason == "failed"


@pytest.mark.parametrize(
    ("conditions", "output", "stop_reason"),
    [
        (["a.x"], {"x": "yes"}, "failed"),
        (["a.x", "a.x"], {"x": True}, "failed"),
        (["a.x.USD <= 1000"], {"x": money("10.00")}, "end0"),
        (["a.x.USD <= 1000"], {"x": money("10.01")}, "no_route"),
        (["a.x.USD <= 1000"], {"x": money("1", "EUR")}, "failed"),
    ],
)
def test_a_condition_that_is_unclear_takes_no_route(conditions, output, stop_reason):
    graph = graph_of(step("a"), *(end(f"end{n}", "a", when=when) for n, when in enumerate(conditions)))
    assert Engine(graph).complete("a", output).stop_reason == stop_reason


@pytest.mark.parametrize(
    ("amount", "outcome"),
    [
        *[(money(it), "completed") for it in ("0", "100.00")],
        *[(money(it), 1) for it in ("100.01", "1000")],
        *[(money(it), 2) for it in ("1000.01", "10000.00")],
        (money("10000.01"), "rejected"),
        *[
            (it, "failed")
            for it in (money("-0.01"), money("1", "EUR"), money(1.0), money("100.001"), 1, "1", None)
        ],
    ],
)
def test_a_tier_includes_its_top_and_anything_unclear_fails(amount, outcome):
    engine = Engine(
        graph_of(step("a"), gate("g", "a", "a", quorum=tiers("a.sum", {"100": 0, "1000": 1, "10000": 2})))
    )
    run = engine.complete("a", {"sum": amount})
    assert (run.stop_reason or engine.step("g").gate.quorum) == outcome
