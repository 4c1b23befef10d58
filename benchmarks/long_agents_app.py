"""The agents of long_agents.py."""

from autogen_agentchat.agents import AssistantAgent
from pydantic import BaseModel

from foureyes import Action, App, StepContext
from foureyes_examples.benchmark import passages

app = App()
_pages = passages(2_000)


async def read_page(number: int) -> str:
    """Stands in for a lookup in another system."""
    return next(_pages)


def make_reader(ctx: StepContext) -> AssistantAgent:
    return AssistantAgent("reader", ctx.model_client, tools=[read_page], max_tool_iterations=1_000)


reader = app.agent("reader", role="execute", build=make_reader, tools=["read_page"])
app.workflow("read", owner="platform").step(reader)


class Payment(BaseModel):
    invoice: int


@app.effect()
async def pay(ctx: StepContext, payment: Payment) -> str:
    """Pay an invoice."""
    return "paid"


def make_payer(ctx: StepContext) -> AssistantAgent:
    return AssistantAgent("payer", ctx.model_client, max_tool_iterations=2)


payer = app.agent("payer", role="execute", build=make_payer, actions=[Action(pay, group="risk")])
app.workflow("pay", owner="platform").step(payer)
