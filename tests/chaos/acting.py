"""The app under test: two samples, an agent that asks for a change of limit, and a workflow for schedules."""

import asyncio
import json

from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    SystemMessage,
    UserMessage,
)

from foureyes import Action, App, StepContext, Tiers, Timer, usd
from foureyes_examples import dispute, limit_change
from foureyes_examples.limit_change.outputs import LimitChange
from foureyes_examples.limit_change.skills import lookup_account, set_limit

AGENT, TICK = "limit-agent", "tick"
_CHECKERS = Tiers("new", {usd(25_000): 1, usd(250_000): 2})
_TAKES = {"lookup_account": lookup_account.arguments, "set_limit": LimitChange}
_TOOLS = [{"name": name, "parameters": it.model_json_schema()} for name, it in _TAKES.items()]

app = App()
app.include(limit_change.app)
app.include(dispute.app)


@app.skill(
    role="execute",
    tools=[lookup_account],
    actions=[Action(set_limit, group="risk", tiers=_CHECKERS, expires="24h")],
)
async def assist(ctx: StepContext, request: str) -> str:
    messages = [SystemMessage(content="Do as asked."), UserMessage(content=request, source="maker")]
    asker = {"user": f"{ctx.idempotency_key} {ctx.attempt}"}  # for the model's log
    while True:
        reply = await ctx.model_client.create(messages, tools=_TOOLS, extra_create_args=asker)
        if isinstance(reply.content, str):
            if not reply.content.startswith("answer-"):
                raise ValueError("The model is babbling.")
            return reply.content
        results = await asyncio.gather(*(_run(ctx, call) for call in reply.content))
        messages += [
            AssistantMessage(content=reply.content, source="agent"),
            FunctionExecutionResultMessage(content=results),
        ]


async def _run(ctx, call):
    [function] = [it for it in ctx.callables if it.__name__ == call.name]
    result = await function(**json.loads(call.arguments))
    return FunctionExecutionResult(call_id=call.id, name=call.name, content=result)


app.workflow(AGENT, owner="payments-risk").step(assist)
app.workflow(TICK, owner="payments-risk").wait(Timer("pause", "1s"))
WORKFLOWS = [it.name for it in app.workflows]
