"""LangGraph: four nodes in one process, with the Postgres checkpointer and durability="sync".

A saver serialises its queries behind one lock, so each lane gets its own saver and connection.
"""

import asyncio
import os
import uuid
from argparse import Namespace
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise
from typing import TypedDict

from harness import PAYLOAD, STAGES, Payload, Run, measure, parser
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    payload: Payload


def node(state: State) -> State:
    return {"payload": state["payload"]}


async def async_node(state: State) -> State:
    return node(state)


@asynccontextmanager
async def peer(args: Namespace, index: int) -> AsyncIterator[Run]:
    builder = StateGraph(State)
    for stage in STAGES:
        builder.add_node(stage, async_node if args.mode == "async" else node)
    for source, target in pairwise((START, *STAGES, END)):
        builder.add_edge(source, target)
    with PostgresSaver.from_conn_string(args.target) as first:
        first.setup()

    pool = ThreadPoolExecutor(args.concurrency)
    async with AsyncExitStack() as stack:

        async def connect() -> PostgresSaver | AsyncPostgresSaver:
            if args.mode == "async":
                return await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(args.target))
            return stack.enter_context(PostgresSaver.from_conn_string(args.target))

        idle = [builder.compile(checkpointer=await connect()) for _ in range(args.concurrency)]

        async def run() -> None:
            graph = idle.pop()
            state: State = {"payload": PAYLOAD}
            config: RunnableConfig = {"configurable": {"thread_id": uuid.uuid4().hex}}
            if args.mode == "async":
                result = await graph.ainvoke(state, config, durability="sync")
            else:
                invoked = pool.submit(lambda: graph.invoke(state, config, durability="sync"))
                result = await asyncio.wrap_future(invoked)
            idle.append(graph)
            assert result["payload"] == PAYLOAD

        yield run


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = "false"  # The drivers inherit it.
    options = parser(concurrency=8)
    options.add_argument("--mode", choices=["async", "threads"], default="async")
    measure(
        "langgraph", peer, options.parse_args(), ["langgraph", "langgraph-checkpoint-postgres", "psycopg"]
    )
