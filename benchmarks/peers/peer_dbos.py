"""DBOS, in three modes.

inproc: one workflow of four steps.
queue:  a parent enqueues each step and awaits it.
chain:  each stage is a queued workflow that enqueues the next, so no parent polls.

Queue consumers share the driver's process, which favours DBOS.
"""

import asyncio
import threading
import uuid
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from dbos import DBOS, SetWorkflowID, WorkflowHandle
from harness import PAYLOAD, STAGES, Payload, Run, measure, parser


def configure(url: str, name: str) -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "log_level": "ERROR",
            "enable_otlp": False,
            "executor_id": name,
            "application_version": "1",
        }
    )


def launch(args: Namespace, name: str) -> Callable[[Payload], Payload | None]:
    """Start DBOS, and return the blocking function that does one run."""
    last = len(STAGES) - 1
    finished: dict[str, threading.Event] = {}

    @DBOS.step()
    def step(payload: Payload) -> Payload:
        return payload

    @DBOS.workflow()
    def inproc(payload: Payload) -> Payload:
        for _ in STAGES:
            payload = step(payload)
        return payload

    @DBOS.workflow()
    def stage(payload: Payload) -> Payload:
        return payload

    @DBOS.workflow()
    def parent(payload: Payload) -> Payload:
        for _ in STAGES:
            payload = queue.enqueue(stage, payload).get_result(polling_interval_sec=args.poll)
        return payload

    @DBOS.workflow()
    def link(run: str, position: int, payload: Payload) -> Payload | None:
        if position == last:
            finished[run].set()
            return payload
        with SetWorkflowID(f"{run}-{position + 1}"):
            queue.enqueue(link, run, position + 1, payload)
        return None

    def chain(payload: Payload) -> Payload:
        run = uuid.uuid4().hex
        finished[run] = threading.Event()
        queue.enqueue(link, run, 0, payload)
        finished[run].wait()
        del finished[run]
        handle: WorkflowHandle[Payload] = DBOS.retrieve_workflow(f"{run}-{last}")
        return handle.get_result(polling_interval_sec=args.poll)

    configure(args.target, name)
    DBOS.listen_queues([name])
    DBOS.launch()
    if args.mode == "inproc":
        return inproc
    queue = DBOS.register_queue(name, polling_interval_sec=args.poll, on_conflict="always_update")
    return parent if args.mode == "queue" else chain


@asynccontextmanager
async def peer(args: Namespace, index: int) -> AsyncIterator[Run]:
    pool = ThreadPoolExecutor(args.concurrency)
    loop = asyncio.get_running_loop()
    workflow = await loop.run_in_executor(pool, launch, args, f"q{index}")

    async def run() -> None:
        result = await loop.run_in_executor(pool, workflow, PAYLOAD)
        assert result == PAYLOAD

    yield run
    await loop.run_in_executor(pool, DBOS.destroy)


if __name__ == "__main__":
    options = parser(concurrency=4)
    options.add_argument("--mode", choices=["inproc", "queue", "chain"], default="inproc")
    options.add_argument("--poll", type=float, default=0.01, help="seconds; the DBOS default is 1")
    measure("dbos", peer, options.parse_args(), ["dbos", "sqlalchemy", "psycopg"])
