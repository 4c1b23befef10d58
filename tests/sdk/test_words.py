"""Messages are in their readers' words: no expression, no RPC's name, and no advice for a terminal."""

import ast
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, Field

from foureyes import InvalidInput, Money, errors
from foureyes.text.advice import without_advice
from foureyes.text.conditions import in_words
from foureyes.text.endings import ending_of
from foureyes.text.patterns import wanted_by
from foureyes.text.refusals import ACTS
from foureyes.workflow.schemas import Schema
from foureyes_host.access import RULES, Caller
from tests.support.words import jargon_in

ROOT = Path(__file__).parents[2]


def refusal(call, *roles):
    with pytest.raises(errors.Refused) as refused:
        Caller("k", "ann", frozenset(["acme"]), frozenset(roles)).require(RULES[call], ACTS[call])
    return str(refused.value)


def test_every_rpc_has_words_for_its_refusal():
    assert sorted(ACTS) == sorted(RULES)
    for call in RULES:
        assert re.fullmatch(r"ann may not [a-z][^.]+\. An? [a-z][^.]+ may\.", text := refusal(call)), text
        assert jargon_in(text) == []


def test_a_refusal_says_what_may_not_be_done_and_who_may():
    assert refusal("GetLog", "maker") == (
        "ann may not see the state of the audit log. An operator or an auditor may."
    )
    assert refusal("Submit", "admin") == "ann may not start a run. A maker or a checker may."
    assert refusal("Submit", "notifier").endswith("a checker or a program with the role runtime may.")


@pytest.mark.parametrize(
    ("condition", "told"),
    [
        ("!triage.in_scope", """the triage's "in scope" was no"""),
        ("triage.in_scope", """the triage's "in scope" was yes"""),
        ("triage.category != 'card'", """the triage's "category" was not 'card'"""),
        ("plan.new.USD > 2500000", """the plan's "new" was above 25,000.00 USD"""),
        ("plan.new.JPY <= 500", """the plan's "new" was at most 500 JPY"""),
        ("a.x >= 1.5 && b.y == null", """the a's "x" was at least 1.5 and the b's "y" was empty"""),
        ("a.x || !a.y", """either the a's "x" was yes or the a's "y" was no"""),
        ("a.x || a.y && a.z", "a condition of the workflow was met"),
        ("!(a.x && a.y)", "a condition of the workflow was met"),
        ("a.x == 'p && q'", "a condition of the workflow was met"),
        ("size(a.x) > 0", "a condition of the workflow was met"),
    ],
)
def test_a_condition_is_told_exactly_or_not_at_all(condition, told):
    assert in_words(f"'a' completed and `{condition}` holds") == f"'a' completed and {told}"


@pytest.mark.parametrize(
    ("stop_reason", "detail", "output", "told"),
    [
        (
            "out_of_scope",
            "'triage' completed and `!triage.in_scope` holds",
            {"in_scope": False, "reason": "It is about a card."},
            "“It is about a card.” It ended as out of scope, after the step 'triage'.",
        ),
        ("approved", "'apply' completed", None, "It ended as approved, after the step 'apply'."),
        (
            "small",
            "'plan' completed and `plan.count < 3` holds",
            None,
            """It ended as small, after the step 'plan', because the plan's "count" was below 3.""",
        ),
        ("rejected", "ann rejected it", {"reason": "No."}, "“No.” It ended as rejected: ann rejected it."),
        ("failed", "'a' failed", {"message": "Row 2."}, "“Row 2.” It ended as failed: 'a' failed."),
        (
            "rejected",
            "`plan.amount` is above 5.00 USD",
            {"amount": 9, "reason": "The customer's, and not why it ended."},
            """It ended as rejected: the plan's "amount" is above 5.00 USD.""",
        ),
    ],
)
def test_an_ending_leads_with_its_own_reason(stop_reason, detail, output, told):
    assert ending_of(SimpleNamespace(stop_reason=stop_reason, detail=detail, output=output)) == told


@pytest.mark.parametrize(
    ("pattern", "told"),
    [
        (r"^\d{5}$", "5 digits"),
        (r"^ACC-[0-9]+$", '"ACC-", then 1 or more digits'),
        (r"^[!-~]{1,100}$", "1 to 100 letters, digits or signs, with no spaces"),
        (r"^[a-z][a-z0-9_]{0,62}$", 'a lower-case letter, then up to 62 lower-case letters, digits or "_"'),
        (r"^\+?[0-9a-f]{2}$", 'perhaps "+", then 2 digits or characters from a to f'),
        (r"\d{5}", "in another form"),
        (r"^[^@]+$", "in another form"),
        (r"^(a|b)$", "in another form"),
        (r"^a\b$", "in another form"),
    ],
)
def test_a_pattern_is_told_exactly_or_not_at_all(pattern, told):
    assert wanted_by(pattern) == told


class Claim(BaseModel, extra="forbid"):
    account: str = Field(default="12345", pattern=r"^\d{5}$")
    iban: str | None = Field(default=None, pattern="^(DE|GB).+$", examples=["GB00 BANK"])
    branch: str = Field(default="N1", pattern="^(N|S)1$", description="A region's letter, and a digit.")
    amount: Money | None = None
    lines: list[int] = Field(default=[], max_length=2)
    note: str | int = ""
    count: int = Field(default=1, gt=0)


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ("secret", "it must be an object with named fields"),
        ({"account": "secret"}, "'account' must be 5 digits"),
        ({"iban": "secret"}, """'iban' must be in another form, such as "GB00 BANK\""""),
        ({"branch": "secret"}, "'branch' must be in another form (A region's letter, and a digit)"),
        ({"amount": {"amount": "5"}}, "'amount.currency' is missing"),
        (
            {"amount": {"amount": "5,0", "currency": "USD"}},
            """'amount.amount' must be an amount in digits, such as "50000.00\"""",
        ),
        (
            {"amount": {"amount": "5", "currency": "$"}},
            """'amount.currency' must be 3 capital letters, such as "USD\"""",
        ),
        (
            {"amount": {"amount": "5.5", "currency": "JPY"}},
            "'amount.amount' has too many decimals: its currency has 0 decimal places",
        ),
        ({"lines": [1, "secret"]}, "'lines.1' must be a whole number"),
        ({"lines": [1, 2, 3]}, "'lines' must have at most 2 items"),
        ({"note": []}, "'note' must be text or a whole number"),
        ({"count": 0}, "'count' must be above 0"),
        ({"other": "secret"}, "it cannot have the field 'other'"),
    ],
)
def test_a_value_that_misses_its_schema_is_told_what_is_wanted(value, told):
    with pytest.raises(InvalidInput) as refused:
        Schema(Claim.model_json_schema()).check(value, "input")
    assert str(refused.value) == f"The input is not valid: {told}."


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"enum": list(range(30))}, "x"),
        ({"const": {"a": 1}}, "x"),
        ({"not": {"pattern": "^x+$"}}, "x"),
        ({"oneOf": [{"type": "string"}, {"minLength": 1}]}, "x"),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}),
        ({"propertyNames": {"pattern": "^(a|b)+$"}}, {"x": 1}),
        ({"patternProperties": {"^(a|b)+$": False}}, {"a": 1}),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}),
        ({"additionalProperties": False}, {"a": 1}),
        ({"prefixItems": [True], "items": False}, [1, 2]),
        ({"contains": {"type": "string"}, "minContains": 2}, ["x"]),
        ({"uniqueItems": True}, [1, 1]),
        ({"multipleOf": 0.5}, 0.3),
        ({"minProperties": 1}, {}),
        ({"format": "date"}, "x"),
    ],
)
def test_every_keyword_of_a_schema_has_words(schema, value):
    with pytest.raises(InvalidInput, match=r"^The input is not valid: (it|'\w+') [a-z]") as refused:
        Schema(schema, formats=True).check(value, "input")
    assert jargon_in(str(refused.value)) == []


def test_a_model_is_told_of_a_mismatch_as_in_earlier_releases_so_that_its_step_can_resume():
    with pytest.raises(InvalidInput) as refused:
        Schema(Claim.model_json_schema()).check({"account": 7}, "call", for_model=True)
    told = 'The call does not match its schema: account: the value is not of type "string".'
    assert str(refused.value) == told


def test_advice_for_a_terminal_is_left_out_and_the_rest_is_kept():
    message = (
        "The host does not know this key. Check FOUREYES_TOKEN. It may be new. `foureyes keys list` says."
    )
    assert without_advice(message) == "The host does not know this key. It may be new."
    assert without_advice("There is no run '--all'.") == "There is no run '--all'."


REACH_PAGES = [
    *(f"host/foureyes_host/{it}" for it in ("api", "audit", "commit", "controls", "queue", "runs")),
    *("sdk/foureyes/engine", "sdk/foureyes/reading", "console/foureyes_console"),
    "examples/foureyes_examples/reconcile",
]
AT_START = ("listeners.py", "metrics.py", "server.py", "settings.py")
FOR_PROGRAMS = ("autogen",)


def template(node):
    """A message with `x` for each value, or with the name of one that is an unspaced stop reason."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(template, node.values))
    if isinstance(node, ast.FormattedValue):
        return "stop_reason" if ast.unparse(node.value).endswith("stop_reason") else "x"
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@pytest.mark.long
def test_no_error_that_can_reach_a_page_has_jargon_left_in_it():
    found, count = [], 0
    for path in (it for folder in REACH_PAGES for it in (ROOT / folder).rglob("*.py")):
        if path.name in AT_START or path.parent.name in FOR_PROGRAMS:
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and node.args and hasattr(errors, getattr(node.func, "id", "")):
                count += 1
                text = without_advice(template(node.args[0])).replace("`", "'")
                found += [(path.name, node.lineno, it) for it in jargon_in(text)]
    assert count > 300
    assert found == []
