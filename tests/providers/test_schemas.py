"""Any type gives a schema that a server takes, and the reply is still held to the type."""

import json
import random
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from autogen_agentchat.agents import AssistantAgent
from pydantic import BaseModel, Field, HttpUrl, create_model

from foureyes import Money, Review
from foureyes.codec.typed import of_class
from foureyes.skills.context import StepContext
from foureyes.skills.functions import Tool
from foureyes_agents.models.schemas import schema_of, sendable
from tests.providers.mock import Turn, says
from tests.providers.mock_openai import Azure, OpenAI
from tests.providers.mock_others import LlamaCpp
from tests.providers.strict import check_schema
from tests.values.generated import Generator


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Cash(BaseModel):
    kind: Literal["cash"]


class Tree(BaseModel):
    branches: list["Tree"] = []


class Coded(BaseModel):
    kind: str


class Numbered(BaseModel):
    kind: int


# A type, a value of it, one that is not, and whether its schema can be strict.
TYPES = [
    (set[int], [1, 2], ["a"], True),
    (tuple[int, str], [1, "a"], ["a", 1], True),
    (tuple[()], [], [1], False),
    (HttpUrl, "https://example.com/", "nowhere", True),
    (Decimal, "0.10", "ten", True),
    (Money, {"amount": "1.50", "currency": "USD"}, {"amount": "1.50", "currency": "dollars"}, True),
    (Annotated[str, Field(min_length=2, default="none")], "ab", "a", True),
    (Annotated[Card | Cash, Field(discriminator="kind")], {"kind": "cash"}, {"kind": "card"}, True),
    (
        Annotated[Tree, Field(description="A tree.")],
        {"branches": [{"branches": []}]},
        {"branches": [1]},
        True,
    ),
    (dict[str, int], {"a": 1}, {"a": "b"}, False),
    (dict[Annotated[str, Field(pattern="^a")], tuple[int, int]], {"a": [1, 2]}, {"b": [1, 2]}, False),
    (list[Any], [1, None], 1, False),
]


def in_turn(*values):
    replies = iter(values)
    return lambda seen: Turn(json.dumps({"value": next(replies)}))


@pytest.mark.parametrize("provider", [OpenAI, Azure])
async def test_awkward_types_are_accepted_as_outputs_and_replies_are_held_to_them(serve, step, provider):
    mock = serve(provider())
    for hint, good, bad, is_strict in TYPES:
        output = create_model("Output", value=hint)
        mock.mind = in_turn(bad, good, bad, good)
        asked = await step().ask(output)
        told = await AssistantAgent("clerk", step().model_client, output_content_type=output).run(task="Go.")
        assert asked == told.messages[-1].content == output(value=good)
        body = mock.requests[-1].body
        sent = body["text"]["format"] if "text" in body else body["response_format"]["json_schema"]
        assert (sent["strict"], mock.refusals) == (is_strict, []), hint
        jsonschema_rs.validate(sent["schema"], {"value": good})
    assert step.notes.facts("outcome") == ["invalid", "answered"] * 2 * len(TYPES)


async def test_awkward_types_are_accepted_as_a_tools_arguments(serve, step):
    openai = serve(OpenAI(), says({"branches": []}))
    for hint, *_ in TYPES:

        async def look(ctx: StepContext, value: hint) -> str:
            """Look."""

        assert await step(tools=[Tool(look)]).ask(Tree) == Tree()
    assert openai.refusals == []


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        (OpenAI, {"value": (Coded | Numbered | None, None)}),
        (OpenAI, {"value": (Literal["one\nline", "two"] | None, None)}),
        (Azure, {"value": (int | None, None)} | {f"f{it}": (int, 0) for it in range(100)}),
    ],
)
async def test_a_schema_that_strict_mode_refuses_is_sent_again_without_it(serve, step, provider, fields):
    mock, output = serve(provider(), in_turn([], None, 1)), create_model("Output", **fields)
    assert await step().ask(output) == output()
    await step().ask(create_model("Plain", value=int))
    assert '"strict": true' in json.dumps(mock.requests[-1].body)


def test_the_schema_of_any_generated_type_passes_the_rules_and_fits_its_values():
    strict = 0
    for seed in range(60):
        is_azure = seed % 3 == 0
        kind, make = Generator(random.Random(seed), may_be_unsound=False).record()
        output = kind if issubclass(kind, BaseModel) else create_model("Output", value=kind)
        value = make() if output is kind else output.model_construct(value=make())
        schema, is_strict = sendable(schema_of(output), constrains=not is_azure)
        check_schema(schema, is_strict, is_azure)
        written = json.loads(of_class(output).write(value))
        assert [str(it) for it in jsonschema_rs.iter_errors(schema, written, validate_formats=False)] == [], (
            seed
        )
        strict += is_strict
    assert 10 < strict < 60


async def test_the_schema_of_a_review_allows_no_answer_that_cites_no_clause(serve, step):
    review = {"decision": "approve", "justification": "Fine.", "required_changes": []}
    uncited = [
        ["plan"],
        {"inputs": ["plan"]},
        *({"inputs": ["plan"], "clauses": it} for it in ([], ["plan"])),
    ]
    answers = [
        {**review, "citations": it} for it in [*uncited, {"clauses": ["policy:2"], "inputs": ["plan"]}]
    ]

    def cites_the_least_that_it_may(seen):
        return Turn(json.dumps(next(it for it in answers if jsonschema_rs.is_valid(seen.schema, it))))

    serve(LlamaCpp(), cites_the_least_that_it_may)
    ctx = step(decides=True, inputs=[("plan", "{}", [1])], parameters=["plan"], policy="1. One.\n2. Two.")
    assert (await ctx.ask(Review, plan={})).citations == ["policy:2", "plan"]
    assert step.notes.facts("outcome") == ["answered"]
