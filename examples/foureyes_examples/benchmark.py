"""The work that `foureyes bench` measures. The peers in benchmarks/ do the same."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from foureyes import App, StepContext

PAYLOAD = {
    "tenant": "acme",
    "case_id": "C-000123",
    "amount": 1234.5,
    "tags": ["kyc", "eu", "priority"],
    "note": "x" * 396,
}
"""500 bytes of JSON."""
TOOL_CALLS = 10
_RESULT_BYTES = 500


def passages(length: int) -> Iterator[str]:
    """English that compresses as real text does: Python's own help pages, in consecutive pieces."""
    from pydoc_data.topics import topics

    paragraphs = dict.fromkeys(it for page in topics.values() for it in page.split("\n\n"))
    text = " ".join(re.findall("[A-Za-z]+[,.]?", " ".join(paragraphs)))
    for start in itertools.cycle(range(0, len(text) - length, length)):
        yield text[start : start + length]


async def echo(ctx: StepContext, payload: dict[str, Any]) -> dict[str, Any]:
    return payload


app = App()
"""Four steps in a row, each of which returns what it is given."""
flow = app.workflow("benchmark", owner="platform", input=dict[str, Any])
for role in ("triage", "execute", "approve", "apply"):
    flow.step(app.skill(role=role)(echo), name=role)


def _agent(results: Iterator[str]) -> App:
    """One step that calls a tool ten times, a person's approval of its plan, and an effect."""
    app = App()

    @app.tool
    async def look(ctx: StepContext, number: int) -> str:
        """Stands in for a lookup in another system."""
        return next(results)

    @app.skill(role="execute", tools=[look])
    async def plan(ctx: StepContext, payload: dict[str, Any]) -> dict[str, Any]:
        for number in range(TOOL_CALLS):
            await ctx.call(look, number=number)
        return payload

    async def find(ctx: StepContext, plan: dict[str, Any]) -> str | None:
        return None

    @app.effect(lookup=find)
    async def pay(ctx: StepContext, plan: dict[str, Any]) -> str:
        return "paid"

    workflow = app.workflow(flow.name, owner="platform", input=dict[str, Any])
    workflow.gate("check", subject=workflow.step(plan), group="risk")
    workflow.step(pay)
    return app


agent = _agent(itertools.repeat("x" * _RESULT_BYTES))
agent_with_prose = _agent(passages(_RESULT_BYTES))
