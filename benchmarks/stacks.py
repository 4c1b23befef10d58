"""A dev stack for a benchmark under load, and what its processes use. The readings need Linux."""

import os
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from foureyes import Client
from foureyes_host.store.database import connect
from foureyes_local.bench import worker_settings
from foureyes_local.dev_stack import DevStack

IN_FLIGHT = 512
"""As in `foureyes bench`."""


@contextmanager
def stack_for(concurrency: int | None = IN_FLIGHT) -> Iterator[DevStack]:
    """With no `concurrency`, the workers have their default."""
    settings = worker_settings(concurrency) if concurrency else {}
    with (
        chdir(Path(__file__).parent),
        DevStack(None, "load_app", env=settings) as stack,
    ):
        yield stack


def client(stack: DevStack, name: str) -> Client:
    return Client(stack.address, stack.tokens[name])


def peak_mb(pid: int) -> float:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def cpu_seconds(pids: Iterable[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")


async def postgres_pids(stack: DevStack) -> list[int]:
    """The server, whose reading covers the children that have ended, and those that have not."""
    async with connect(stack.database_url) as connection:
        folder = await connection.fetchval("SHOW data_directory")
        rows = await connection.fetch(
            "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum "
            "worker'"
        )
    return [int(Path(folder, "postmaster.pid").read_text().split()[0]), *(pid for (pid,) in rows)]
