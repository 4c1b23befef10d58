"""Which values a declared type carries, and which it refuses."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import pytest
from autogen_core import Image
from autogen_core.models import UserMessage
from PIL import Image as Picture
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr, computed_field, create_model

from foureyes import InvalidInput, Request
from foureyes.codec import payloads
from foureyes.codec.exact_json import Unfaithful
from foureyes.codec.typed import of_class
from foureyes_workers.codec import Codec


def holding(hint, value, field=..., **config):
    return create_model("Holder", __config__=ConfigDict(**config), x=(hint, field)).model_construct(x=value)


class Cat(BaseModel):
    pet_kind: Literal["cat"] = Field("cat", serialization_alias="petKind")


class Dog(BaseModel):
    pet_kind: Literal["dog"] = Field("dog", serialization_alias="petKind")


class Puppy(Dog):
    weeks: int = 3


class Tree(BaseModel):
    sub_trees: list["Tree"] = Field([], alias="subTrees")


class Derived(BaseModel, extra="forbid"):
    day: date
    _cache: int = PrivateAttr(0)

    @computed_field
    def year(self) -> int:
        self._cache += 1
        return self.day.year


@dataclass(eq=False)
class Bare:
    day: date


CARRIED = [
    holding(Annotated[Cat | Dog, Field(discriminator="pet_kind")], Dog()),
    Tree(subTrees=[Tree(subTrees=[Tree()])]),
    Derived(day=date.max),
    Bare(date.max),
    holding(int, 1, Field(alias="y"), validate_by_alias=False, validate_by_name=True),
    holding(date, date.max, Field(alias="y"), strict=True),
    holding(datetime, datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))),
]
REFUSED = [
    (holding(Dog, Puppy()), "`x` is of the type Puppy, and would arrive as Dog"),
    (holding(int, 1, Field(0, exclude=True)), "`x` would arrive with another value"),
    (holding(SecretStr, SecretStr("pin")), "`x` would arrive with another value"),
    (holding(dict[int | str, int], {1: 1, "1": 2}), "`x` would arrive with another value"),
    (holding(float, math.inf, ser_json_inf_nan="constants"), "`x` is NaN or an infinity"),
    (holding(Any, {"y": {math.nan}}), "`x.y.0` is NaN"),
    (holding(Any, [object()]), "`x.0` has no form in JSON"),
    (holding(bytes, b"\xff"), "`x` has no form in JSON"),
]


@pytest.mark.parametrize("route", ["input", "output", "message"])
@pytest.mark.parametrize("value", CARRIED, ids=repr)
def test_an_ordinary_type_is_read_back_as_it_was_written(value, route):
    kind = of_class(type(value))
    back = kind.read(kind.write(value, route))
    assert type(back) is type(value)
    assert kind.adapter.dump_json(back) == kind.adapter.dump_json(value)


@pytest.mark.parametrize(("value", "says"), REFUSED, ids=[it[1] for it in REFUSED])
def test_what_would_arrive_changed_is_refused_with_its_field(value, says):
    with pytest.raises(Unfaithful, match=says):
        of_class(type(value)).write(value, "output")


def test_a_value_has_the_keys_of_its_schema_and_is_read_under_its_names_too():
    value = holding(bool, True, Field(False, validation_alias="in", serialization_alias="out"))
    kind = of_class(type(value))
    assert (payloads.dump(value, "input"), kind.write(value, "output")) == (b'{"in":true}', b'{"out":true}')
    assert kind.read(b'{"x":true}') == value


def test_a_date_under_any_is_text_in_an_output_and_is_refused_in_a_message():
    value = holding(dict[str, Any], {"on": date(2026, 1, 2)})
    assert of_class(type(value)).write(value, "output") == b'{"x":{"on":"2026-01-02"}}'
    with pytest.raises(InvalidInput, match=r"`x\.on` is of the type date, and would arrive as str"):
        Codec().encode(value, "message")


def test_a_message_may_hold_an_image_and_a_request_sent_as_one_may_hold_a_model():
    picture, codec = Picture.new("RGB", (2, 2), "red"), Codec()
    picture.info["dpi"] = (72, 72)
    [image] = codec.decode(
        codec.encode(UserMessage(content=[Image(picture)], source="me"), "message")
    ).content
    assert image.image.tobytes() == picture.tobytes()
    sent = codec.encode(Request("plant", Tree()), "message")
    assert payloads.load(sent.body)["input"] == {"subTrees": []}


def test_an_integer_in_a_decimals_place_is_written_as_the_outputs_schema_says():
    value = holding(Decimal, 5)
    assert of_class(type(value)).write(value, "output") == b'{"x":"5"}'
