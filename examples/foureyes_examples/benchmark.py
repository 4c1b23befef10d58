"""The work that `foureyes bench` measures: four steps in a row, each of which returns what it is given."""

from typing import Any

from foureyes import App, StepContext

PAYLOAD = {
    "tenant": "acme",
    "case_id": "C-000123",
    "amount": 1234.5,
    "tags": ["kyc", "eu", "priority"],
    "note": "x" * 396,
}
"""The same 500 bytes of JSON that the peers in benchmarks/ carry."""


async def echo(ctx: StepContext, payload: dict[str, Any]) -> dict[str, Any]:
    return payload


app = App()
flow = app.workflow("benchmark", owner="platform", input=dict[str, Any])
for role in ("triage", "execute", "approve", "apply"):
    flow.step(app.skill(role=role)(echo), name=role)
