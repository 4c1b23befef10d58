"""The agents of long_agents.py."""

from autogen_agentchat.agents import AssistantAgent

from foureyes import App, StepContext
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
