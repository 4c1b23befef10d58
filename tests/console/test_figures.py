import pytest

from foureyes.errors import InvalidInput
from foureyes_console.figures import read_money, read_number
from foureyes_console.form_fields import field_of


@pytest.mark.parametrize(
    ("text", "currency", "meant"),
    [
        ("1,200.50", "USD", "1,200.50 USD"),
        ("$1200", "USD", "1,200.00 USD"),
        ("$ 1,200", "CAD", "1,200.00 CAD"),
        ("1200.5 eur", "EUR", "1,200.50 EUR"),
        ("¥1,200", "JPY", "1,200 JPY"),
        ("1,200.000", "KWD", "1,200.000 KWD"),
    ],
)
def test_an_amount_is_read_as_people_type_it(text, currency, meant):
    assert str(read_money(text, currency)) == meant


def test_a_spelling_that_could_mean_something_else_is_refused():
    unclear = ["1.200", "12,50", "1.200,50", "1 200", "0,200", "1,20,000", "1e3", "1.2k", "5m", "", ".", "١٢"]
    others = [
        ("$12", "EUR"),
        ("12 EUR", "USD"),
        ("1,200", "KWD"),
        ("1.200", "JPY"),
        ("12", ""),
        ("9" * 16, "USD"),
    ]
    for text, currency in [*((it, "USD") for it in unclear), *others]:
        with pytest.raises(InvalidInput):
            read_money(text, currency)
    with pytest.raises(InvalidInput, match=r"could mean 1200 or 1\.200"):
        read_number("1,200")
    assert (read_number("1,200", 0), str(read_number("-007.125"))) == (1200, "-7.125")


def test_a_schema_that_is_endless_or_vast_ends_in_json():
    def size(field):
        return 1 + sum(map(size, field.parts.values()))

    tree = {"properties": {"below": {"items": {"$ref": "#/$defs/tree"}}}}
    assert field_of({"$ref": "#/$defs/tree", "$defs": {"tree": tree}}).parts["below"].parts[""].kind == "json"
    wide = {
        f"d{n}": {"properties": {f"p{m}": {"$ref": f"#/$defs/d{n + 1}"} for m in range(30)}} for n in range(9)
    }
    assert size(field_of({"$ref": "#/$defs/d0", "$defs": wide})) < 400
    assert [field_of(it).kind for it in ({}, {"type": ["string", "null"]}, {"items": True})] == [
        "json",
        "text",
        "json",
    ]
