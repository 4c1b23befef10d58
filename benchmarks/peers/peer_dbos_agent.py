"""DBOS, in process, on the agent's run: ten tool calls, a wait for one approval, and one effect."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from dbos import DBOS
from harness import PAYLOAD, Payload, Run, measure, parser
from peer_dbos import configure

_RESULT = "x" * 500
_WAIT_SECONDS = 60


def launch(args: Namespace, name: str) -> Callable[[], None]:
    """Start DBOS, and return the blocking function that does one run."""

    @DBOS.step()
    def look(number: int) -> str:
        return _RESULT

    @DBOS.step()
    def pay(plan: Payload) -> str:
        return "paid"

    @DBOS.workflow()
    def agent(payload: Payload) -> str:
        for number in range(10):
            look(number)
        DBOS.set_event("plan", payload)
        return pay(payload) if DBOS.recv("vote", _WAIT_SECONDS) == "approve" else "rejected"

    def run() -> None:
        handle = DBOS.start_workflow(agent, PAYLOAD)
        assert DBOS.get_event(handle.workflow_id, "plan", _WAIT_SECONDS) == PAYLOAD
        DBOS.send(handle.workflow_id, "approve", "vote")
        assert handle.get_result() == "paid"

    configure(args.target, name)
    DBOS.launch()
    return run


@asynccontextmanager
async def peer(args: Namespace, index: int) -> AsyncIterator[Run]:
    pool = ThreadPoolExecutor(args.concurrency)
    loop = asyncio.get_running_loop()
    run = await loop.run_in_executor(pool, launch, args, f"a{index}")
    yield lambda: loop.run_in_executor(pool, run)
    await loop.run_in_executor(pool, DBOS.destroy)


if __name__ == "__main__":
    measure("dbos-agent", peer, parser(concurrency=4).parse_args(), ["dbos", "sqlalchemy", "psycopg"])
