import hashlib
import json
import random
import string
import time
import uuid
from typing import Annotated

import orjson
import pytest
from pydantic import BaseModel, TypeAdapter

from foureyes import Sensitive, limits
from foureyes.ids import new_id
from foureyes.privacy import masking
from foureyes.privacy.detectors import Detectors, mask_text
from foureyes.privacy.masking import MARK, marked_names, mask
from foureyes_agents.models.schemas import schema_of, sendable

FOUND = {
    "4111 1111 1111 1111": "[card ending 1111]",
    "4111\u00a01111\u00a01111\u00a01111": "[card ending 1111]",
    "3782-822463-10005": "[card ending 0005]",
    "12345 4111111111111111 12 27": "12345 [card ending 1111] 12 27",
    "4111 1111 1111 1111 737": "[card ending 1111] 737",
    "DE89 3704 0044 0532 0130 00 from me": "[IBAN ending 3000] from me",
    "gb29nwbk60161331926819": "[IBAN ending 6819]",
    "NO93-8601-1117-947": "[IBAN ending 7947]",
    "o'brien+bank@mail.example.co.uk.": "[e-mail].",
    "jürgen@bücher.example": "[e-mail]",
    "ann_example.com#EXT#@tenant.example": "[e-mail]",
    "+44 20 7946 0958": "[phone]",
    "+14155550132": "[phone]",
    "(415) 555-0132 or 415-555-0132": "[phone] or [phone]",
    "Tel: 030 1234567": "Tel: [phone]",
    f"fe_{new_id()}_{'ab' * 32}": "[secret]",
    "sk-" + "x" * 30: "[secret]",
    "ghp_" + "x" * 36: "[secret]",
    "AKIA" + "X" * 16: "[secret]",
    "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln": "[secret]",
    "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- then": "[secret] then",
    "Password: hunter2 then": "Password: [secret] then",
    '{"db_password": "two words"}': '{"db_password": [secret]}',
    "postgres://app:hunter2@db/main": "postgres://app:[secret]@db/main",
}


@pytest.mark.parametrize(("text", "shown"), FOUND.items(), ids=range(len(FOUND)))
@pytest.mark.parametrize("ascii", [True, False])
def test_each_kind_is_masked_however_its_json_is_escaped(text, shown, ascii):
    for before in ("", "see\n"):
        body = json.dumps({"note": [before + text]}, ensure_ascii=ascii).encode()
        assert orjson.loads(mask(body)) == {"note": [before + shown]}


def grouped(text, separator):
    return separator.join(text[at : at + 4] for at in range(0, len(text), 4))


def test_of_ten_last_digits_exactly_one_makes_a_card():
    chance = random.Random(1)
    for _ in range(300):
        digits = chance.choice("3456") + "".join(chance.choices(string.digits, k=chance.randint(11, 14)))
        doubled = [int(it) * (2 - at % 2) for at, it in enumerate(reversed(digits))]
        check = str(-sum(it // 10 + it % 10 for it in doubled) % 10)
        separator = chance.choice(["", " ", "-"])
        for last in string.digits:
            text = f"pay {grouped(digits + last, separator)}, now"
            assert mask_text(text) == (
                f"pay [card ending {digits[-3:]}{last}], now" if last == check else text
            )


def test_an_iban_is_masked_only_with_its_own_check_digits():
    chance = random.Random(2)
    for _ in range(500):
        country, length = chance.choice([("NO", 15), ("NL", 18), ("GB", 22), ("FR", 27), ("MT", 31)])
        account = "".join(chance.choices(string.digits + string.ascii_uppercase, k=length - 4))
        check = 98 - int("".join(str(int(it, 36)) for it in f"{account}{country}00")) % 97
        spell, separator = chance.choice([str.upper, str.lower]), chance.choice(["", " "])
        good, bad = (spell(grouped(f"{country}{it:02}{account}", separator)) for it in (check, check + 1))
        assert mask_text(f"to {good} now") == f"to [IBAN ending {spell(account[-4:])}] now"
        assert "IBAN" not in mask_text(f"to {bad} now")


def test_amounts_times_ids_and_digests_are_left_alone():
    chance = random.Random(3)
    for _ in range(1000):
        amount, moment = (
            chance.randrange(10 ** chance.randint(1, 18)) / 100,
            chance.randrange(10**9, 2 * 10**9),
        )
        harmless = [
            *(f"{amount:.2f}", f"{amount:+.2f}", f"${amount:,.2f}", amount, chance.random(), moment * 1000),
            *(time.strftime(it, time.gmtime(moment)) for it in ("%FT%T+01:00", "%F %T", "%Y%m%d%H%M%S")),
            f"account {chance.randrange(10**10)}",
            f"{new_id()}.plan.1",
            hashlib.sha256(chance.randbytes(8)).hexdigest(),
            str(uuid.UUID(int=chance.getrandbits(128))),
            "Reset my password, and buy 10@4.50.",
        ]
        assert mask(orjson.dumps(harmless)) is None, harmless


def test_keys_numbers_and_repeated_keys_are_masked_and_all_else_keeps_its_bytes():
    body = (
        b'{"a@example.com": 1.10, "b@example.com": 4111111111111111, "n": 123456789012345678901234567890,'
        b' "x": "\\u0063@example.com", "x": "", "api_key": "abc"}'
    )
    assert mask(body) == (
        b'{"[e-mail]": 1.10, "[e-mail] 2": "[card ending 1111]", "n": 123456789012345678901234567890,'
        b' "x": "[e-mail]", "x": "", "api_key": "[secret]"}'
    )
    assert mask(b"\xff\x01a@example.com") == orjson.dumps("\ufffd\x01[e-mail]")


def test_a_named_field_is_masked_at_any_depth_whatever_it_holds():
    chance = random.Random(4)

    def value(depth):
        if depth and chance.random() < 0.7:
            parts = {chance.choice(["name", "nämé", "b", 'c"']): value(depth - 1) for _ in range(3)}
            return parts if chance.random() < 0.7 else list(parts.values())
        return chance.choice(["name", '"name": ]', "\\", "}", -1.5e30, True, None, {}, []])

    def expected(it):
        if isinstance(it, dict):
            return {k: "[masked]" if k[0] == "n" and v is not None else expected(v) for k, v in it.items()}
        return [expected(each) for each in it] if isinstance(it, list) else it

    for it in (value(4) for _ in range(300)):
        body = json.dumps(it, indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5).encode()
        assert json.loads(mask(body, {"name", "nämé"}) or body) == expected(it)


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a@", "a'", "@a.", "4111 ", "+1 ", "DE89 ", "eyJ", "eyJa.", "://a:", 'secret:"', "sk-"],
)
def test_the_time_taken_follows_the_length(unit):
    start = time.process_time()
    mask_text("@" + unit * (60_000 // len(unit)))
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    "unit", ["4444 ", "DE89 ", "a@b.cc ", "415-555-0132 ", "+12 345 678.90, ", "secret=x "]
)
@pytest.mark.parametrize("strings", [1, 20])
def test_a_payload_with_too_many_candidates_is_masked_whole_and_not_searched_on(monkeypatch, unit, strings):
    monkeypatch.setattr(limits, "MASK_CANDIDATES", 200)
    monkeypatch.setattr(masking, "_PIECES_AT_ONCE", 2)
    assert b"rent" in (mask(few := orjson.dumps(["rent", *[unit * (100 // strings)] * strings])) or few)
    assert mask(orjson.dumps(["rent", *[unit * (400 // strings)] * strings])) == b'"[masked]"'
    assert mask_text(unit * 400) == "[masked]"


def test_short_numbers_and_strings_are_not_searched_one_by_one(monkeypatch):
    searched = []
    monkeypatch.setattr(Detectors, "mask", lambda _, text: searched.append(text) or text)
    assert mask(orjson.dumps([1, "é", [], "2024-01-15"] * 10_000)) is None
    assert len(searched) == 5


def test_a_find_never_runs_on_into_the_next_string():
    body = orjson.dumps(["-----BEGIN PRIVATE KEY", "4111 1111", "1111 1111", "password:", "visible"])
    assert orjson.loads(mask(body)) == ["[secret]", "4111 1111", "1111 1111", "password:", "visible"]


class Address(BaseModel):
    street: Annotated[str, Sensitive]
    country: str


class Customer(BaseModel):
    name: Annotated[str, Sensitive] | None = None
    aliases: list[Annotated[str, Sensitive]]
    home: Address
    work: Annotated[Address, Sensitive]


def test_a_mark_names_the_nearest_field_and_never_reaches_a_model():
    assert marked_names([Customer.model_json_schema()]) == {"name", "aliases", "street", "work"}
    assert marked_names([TypeAdapter(Annotated[str, Sensitive]).json_schema()]) == {"*"}
    assert MARK not in json.dumps(sendable(schema_of(Customer))[0])


def test_many_fields_that_share_a_long_chain_of_references_are_each_marked():
    """Walking the chain anew for each field would take minutes."""
    size = 10_000
    chain = {f"d{at}": {"$ref": f"#/$defs/d{at + 1}"} for at in range(size)}
    chain[f"d{size}"] = {"anyOf": [{"$ref": "#/$defs/d0"}, {MARK: True}]}
    fields = {f"f{at}": {"$ref": "#/$defs/d0"} for at in range(size)}
    assert marked_names([{"$defs": chain, "properties": {**fields, "plain": {}}}]) == fields.keys()


@pytest.mark.parametrize(
    "name",
    ["ann@acme.example", "ann@acme.example~2", "samlp|acme|ann@acme.example", "auth0|4111111111111111"],
)
def test_a_principal_is_spared_whole_and_spares_nothing_else(name):
    others = "joann@acme.example, ann@acme.example.org and 4111111111111111"
    assert (
        mask_text(f"{name} saw {others}", [name]) == f"{name} saw [e-mail], [e-mail] and [card ending 1111]"
    )
