import json
from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foureyes import InvalidInput, Money, limits, usd
from foureyes.codec import payloads
from foureyes.ids import StepId, new_id
from foureyes.records import GENESIS, ChainCheck, Entry, EventType, Record, encode, line_hash, payload_digest

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
units = st.integers(-(10**15) + 1, 10**15 - 1)
currencies = st.sampled_from([("USD", 2), ("JPY", 0), ("KWD", 3), ("CLF", 4)])
documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@seeded
@given(units, units, currencies)
def test_money_survives_json_exactly_and_orders_as_its_minor_units(a, b, currency):
    one, other = (Money(amount=Decimal(it).scaleb(-currency[1]), currency=currency[0]) for it in (a, b))
    again = Money.model_validate_json(one.model_dump_json())
    assert (again, hash(again), again.minor_units) == (one, hash(one), a)
    assert (one < other, one <= other, one > other, one <= again) == (a < b, a <= b, a > b, True)


@pytest.mark.parametrize(
    "amount", [1.0, True, None, "1e3", "NaN", "1.001", "1,000", " 1", "1\n", "\u0661", 10**15]
)
def test_money_refuses_what_is_not_an_exact_amount(amount):
    with pytest.raises(ValueError):
        Money(amount=amount, currency="USD")


def test_money_is_ordered_only_against_its_own_currency():
    with pytest.raises(InvalidInput, match="USD cannot be compared with one in EUR"):
        max(Money(amount="1", currency="EUR"), usd(1))
    with pytest.raises(TypeError):
        max(usd(1), 5)


@pytest.mark.long
@seeded
@given(documents)
def test_a_payload_survives_its_round_trip(value):
    assert payloads.parse(payloads.dump(value, "input"), "input") == value


@seeded
@given(documents, st.integers(0, 30), st.binary(max_size=3))
def test_damaged_json_is_refused_or_read_as_the_standard_library_reads_it(value, place, junk):
    body = json.dumps([value, "x"]).encode()
    body = body[:place] + junk + body[place:]
    try:
        parsed = payloads.parse(body, "input")
    except InvalidInput as error:
        assert str(error).startswith("The input is not valid JSON")
    else:
        assert json.loads(payloads.as_text(parsed), parse_float=Decimal) == json.loads(
            body, parse_float=Decimal
        )


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"[{":', b"}")])
def test_nesting_is_limited_at_the_stated_depth(opening, closing):
    def nested(depth):
        return opening * depth + b"0" + closing * depth

    assert payloads.parse(nested(limits.JSON_DEPTH), "input")
    for depth in (limits.JSON_DEPTH + 1, 100_000):
        with pytest.raises(InvalidInput):
            payloads.parse(nested(depth), "input")


@seeded
@given(st.text("az_09", min_size=1), st.integers(1, 10**9 - 1))
def test_a_step_id_survives_being_text(name, round):
    id = StepId(new_id(), name, round)
    assert StepId.parse(str(id)) == id


@pytest.mark.parametrize(
    "text", ["", "a.b", "a.b.", "a.b.c", "a.b.-1", "a.b.\u00b2", "a.b.1.2", "a.b." + "9" * 10]
)
def test_other_text_is_no_step_id(text):
    assert StepId.parse(text) is None


def chain(length):
    records, prev = [], GENESIS
    for seq in range(1, length + 1):
        salt, body = bytes([seq]) * 16, b'"data"'
        entry = Entry(EventType.STEP_COMPLETED, {}, payload=payload_digest(salt, body))
        records.append(
            Record(
                encode(
                    entry,
                    ts="t",
                    tenant="acme",
                    chain="r",
                    run_id="r",
                    seq=seq,
                    prev=prev,
                    on_behalf_of="a",
                    responsible="b",
                ),
                salt,
                body,
            )
        )
        prev = line_hash(records[-1].line)
    return records


def checked(records):
    check = ChainCheck()
    for record in records:
        check.add(record)
    return check


def test_a_chain_verifies_with_or_without_its_payloads():
    records = chain(4)
    for check in (checked(records), checked(Record(it.line) for it in records)):
        assert (check.fault, check.length, check.head) == (None, 4, line_hash(records[-1].line))


@settings(seeded, max_examples=200)
@given(
    st.integers(0, 3),
    st.sampled_from(["line", "body", "salt", "unsalted", "drop", "repeat", "swap"]),
    st.integers(0, 999),
    st.integers(1, 255),
)
def test_any_change_before_a_chains_last_record_is_a_fault(index, change, place, mask):
    records = chain(5)
    record = records[index]
    if change in ("line", "body", "salt"):
        damaged = bytearray(getattr(record, change))
        damaged[place % len(damaged)] ^= mask
        instead = [replace(record, **{change: bytes(damaged)})]
    elif change == "swap":
        instead = [records.pop(index + 1), record]
    else:
        instead = {"unsalted": [Record(record.line, b"", b'"other"')], "drop": [], "repeat": [record] * 2}[
            change
        ]
    records[index : index + 1] = instead
    assert checked(records).fault


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_number_that_json_lacks_is_refused_and_not_sent_as_null(number):
    with pytest.raises(InvalidInput, match="NaN or an infinity"):
        payloads.dump({"amounts": [None, number]}, "input")
    assert payloads.dump([None, 1.5], "input") == b"[null,1.5]"
