"""AgentChat teams of each kind, on scripted models, and a way to run one scenario on both runtimes."""

import asyncio
import json
import re

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_core import FunctionCall, SingleThreadedAgentRuntime
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

_ABLE = ModelInfo(
    family="unknown", function_calling=True, json_output=True, structured_output=True, vision=True
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


async def on_both(system, scenario, **options):
    """Runs `scenario(runtime)` on AutoGen's runtime and on ours. Gives its result, which must be the same."""
    results = []
    for runtime in (SingleThreadedAgentRuntime(), await system.runtime(**options)):
        runtime.start()
        async with asyncio.timeout(20):
            results.append(comparable(await scenario(runtime)))
            await runtime.stop_when_idle()
    assert results[1] == results[0], f"AutoGen gave {results[0]}\nand we gave {results[1]}"
    return results[1]


def comparable(value):
    """Without the ids and times, which differ from one run to the next."""
    if isinstance(value, BaseModel):
        return {"class": type(value).__name__, **comparable(dict(value))}
    if isinstance(value, dict):
        return {key: comparable(it) for key, it in value.items() if key != "created_at"}
    if isinstance(value, list | tuple):
        return [comparable(it) for it in value]
    return _UUID.sub("ID", value) if isinstance(value, str) else value


def said(result):
    return [it["content"] for it in result["messages"]]


def model(*replies):
    return ReplayChatCompletionClient(list(replies), model_info=_ABLE)


def calling(tool, **arguments):
    call = FunctionCall("call-1", json.dumps(arguments), tool)
    return CreateResult(
        finish_reason="function_calls", content=[call], usage=RequestUsage(1, 1), cached=False
    )


class Speaker(BaseChatAgent):
    """Says all that it has heard since it last spoke, so a message that is lost, late or repeated shows."""

    def __init__(self, name, before=None, reply=None, produces=TextMessage):
        super().__init__(name, f"The speaker {name}.")
        self._before, self._reply, self._produces = before, reply, produces
        self.turns = 0
        self.heard = []
        self.paused = []

    @property
    def produced_message_types(self):
        return [self._produces]

    async def on_messages(self, messages, cancellation_token):
        self.turns += 1
        self.heard += messages
        if self._before:
            await cancellation_token.link_future(asyncio.ensure_future(self._before()))
        text = f"{self.name}{self.turns} after {'+'.join(it.source for it in messages)}"
        return Response(chat_message=self._reply or TextMessage(content=text, source=self.name))

    async def on_reset(self, cancellation_token):
        self.turns = 0

    async def on_pause(self, cancellation_token):
        self.paused.append(True)

    async def on_resume(self, cancellation_token):
        self.paused.append(False)

    async def save_state(self):
        return {"turns": self.turns}

    async def load_state(self, state):
        self.turns = state["turns"]


def round_robin(runtime, a, b, **options):
    return RoundRobinGroupChat([a, b], runtime=runtime, **{"max_turns": 3, **options})


def selector(runtime, a, b, **options):
    chooser = model(*[a.name, b.name, b.name] * 5)
    return SelectorGroupChat(
        [a, b], chooser, runtime=runtime, max_turns=3, allow_repeated_speaker=True, **options
    )


def swarm(runtime, a, b, **options):
    first = AssistantAgent("first", model(*[calling(f"transfer_to_{a.name}")] * 5), handoffs=[a.name])
    return Swarm([first, a, b], runtime=runtime, max_turns=3, **options)


def magentic_one(runtime, a, b, **options):
    def ledger(speaker, is_done=False):
        answers = {
            "is_request_satisfied": is_done,
            "is_progress_being_made": True,
            "is_in_loop": False,
            "instruction_or_question": "Go on.",
            "next_speaker": speaker,
        }
        return json.dumps({name: {"answer": it, "reason": "So."} for name, it in answers.items()})

    script = ["Facts.", "A plan.", ledger(a.name), ledger(b.name), ledger(a.name, True), "The answer."]
    return MagenticOneGroupChat([a, b], model(*script * 5), runtime=runtime, **options)


def graph_flow(runtime, a, b, **_):
    graph = DiGraphBuilder().add_node(a).add_node(b).add_edge(a, b).set_entry_point(a)
    return GraphFlow([a, b], graph.build(), runtime=runtime)


def nested(runtime, a, b, **options):
    inner = RoundRobinGroupChat(
        [b], name="inner", runtime=runtime, termination_condition=MaxMessageTermination(3)
    )
    return RoundRobinGroupChat([a, inner], runtime=runtime, max_turns=3, **options)


TEAMS = [round_robin, selector, swarm, magentic_one, graph_flow, nested]
