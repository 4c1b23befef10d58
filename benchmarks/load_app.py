"""The app of the benchmarks under load: the four steps of `foureyes bench`, and a gate."""

from foureyes import StepContext
from foureyes_examples.benchmark import app


async def propose(ctx: StepContext, number: int) -> int:
    return number


gated = app.workflow("gated", owner="platform", input=int)
gated.gate("check", subject=gated.step(app.skill(role="triage")(propose)), group="risk")
