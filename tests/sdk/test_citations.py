import itertools
from random import Random

import pytest

from foureyes import InvalidInput
from foureyes.engine.eligibility import are_filled
from foureyes.skills import citations

POLICY = "Limits\n1. One account.\n  2.1) At most\n   250,000.\n3 Lists its risks."
SHOWN = [("plan", {"new": {"amount": "1"}, "risks": ["one"]}), ("skipped", None)]


def test_a_clause_is_a_line_that_starts_with_its_number():
    assert citations.clauses(POLICY) == ["policy:1", "policy:2.1", "policy:3"]
    assert (citations.clauses("Be careful."), citations.clauses(" ")) == (["policy:1"], [])


def test_a_citation_may_point_into_an_input():
    assert citations.check(["policy:2.1", "plan", "plan.new.amount", "plan.risks.0"], SHOWN, POLICY) is None


@pytest.mark.parametrize(
    ("cited", "cause"),
    [
        (None, "needs `citations`, a list from: policy:1, policy:2.1, policy:3, plan"),
        ([1], "needs `citations`"),
        (["plan"], "must cite a clause"),
        (["policy:1"], "must cite an input"),
        (["plan"] * 201, "at most 200"),
        *[
            (["policy:1", "plan", it], "points at nothing")
            for it in (
                "policy:2",
                "skipped",
                "plan.old",
                "plan.risks.1",
                "plan.risks.-1",
                "plan.new.amount.0",
                "",
            )
        ],
    ],
)
def test_any_other_citation_is_refused(cited, cause):
    with pytest.raises(InvalidInput, match=cause):
        citations.check(cited, SHOWN, POLICY)


def test_seats_are_filled_exactly_when_some_seating_of_distinct_people_fills_them():
    for seed in range(300):
        random = Random(seed)
        seats = {group: random.randint(1, 2) for group in "abc"[: random.randint(1, 3)]}
        people = [
            random.sample(list(seats), random.randint(0, len(seats))) for _ in range(random.randint(0, 6))
        ]
        seatings = itertools.product(*([*groups, None] for groups in people))
        expected = any(all(it.count(group) >= count for group, count in seats.items()) for it in seatings)
        assert are_filled(seats, people) == expected, seed
