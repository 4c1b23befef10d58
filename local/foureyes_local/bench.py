"""Measures the four-step benchmark on a dev stack, through the same client that users have."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from foureyes import Client, Conflict, FoureyesError, limits
from foureyes.evidence.verify import verify
from foureyes_examples.benchmark import PAYLOAD, flow
from foureyes_host.database import connect
from foureyes_local.dev_stack import DevStack

APP = "foureyes_examples.benchmark"
SEALING_SECONDS = 2
_WARM_UP_RUNS = 200


@dataclass(frozen=True)
class Figures:
    runs: int
    concurrency: int
    runs_per_s: float
    p50_ms: float
    p99_ms: float
    sealed_after_s: float
    """From the last result until a signed checkpoint covered it."""
    verified_records: int


def worker_settings(concurrency: int) -> dict[str, str]:
    """Each worker has room for every run in flight."""
    return {"FOUREYES_CONCURRENCY": str(min(concurrency, limits.WORKER_CONCURRENCY))}


async def check_empty(database_url: str) -> None:
    async with connect(database_url) as connection:
        table = await connection.fetchval("SELECT min(relid::regclass::text) FROM pg_stat_user_tables")
    if table:
        raise Conflict(
            f"The database is not empty: it has the table {table}. The benchmark's records stay where they "
            "are written, so give it a new database, or leave out --database-url."
        )


async def measure(stack: DevStack, runs: int, concurrency: int, latency_runs: int) -> Figures:
    """Latency is taken one run at a time, and throughput with `concurrency` runs in flight."""
    async with (
        Client(stack.address, stack.tokens["acme/maker"]) as maker,
        Client(stack.address, stack.tokens["acme/auditor"]) as auditor,
    ):
        await throughput([maker], _WARM_UP_RUNS, 10)
        await until_sealed(auditor)
        latencies = sorted([await milliseconds(maker) for _ in range(latency_runs)])
        rate = await throughput([maker], runs, concurrency)
        if (lag := await until_sealed(auditor)) > SEALING_SECONDS:
            raise FoureyesError(
                f"The log was sealed {lag:.1f} s after the last run, and the benchmark allows "
                f"{SEALING_SECONDS}. The audit agent did not keep up."
            )
        records = await _verified(auditor, stack.witness_key)
    p50, p99 = (round(percentile(latencies, it), 2) for it in (50, 99))
    return Figures(runs, min(concurrency, runs), round(rate, 1), p50, p99, round(lag, 2), records)


def percentile(ordered: Sequence[float], percent: int) -> float:
    return ordered[min(len(ordered) * percent // 100, len(ordered) - 1)]


async def milliseconds(client: Client, workflow: str = flow.name) -> float:
    """Of one run, until the client has its result."""
    started = time.perf_counter()
    run = await (await client.submit(workflow, PAYLOAD)).result()
    if (run.stop_reason, run.output) != ("completed", PAYLOAD):
        raise FoureyesError(
            f"The benchmark's run {run.run_id} ended '{run.stop_reason}' with the wrong output."
        )
    return (time.perf_counter() - started) * 1000


async def throughput(
    clients: Sequence[Client], runs: int, concurrency: int, workflow: str = flow.name
) -> float:
    """Runs a second, in a closed loop. The clients take turns."""
    turns = itertools.islice(itertools.cycle(clients), runs)

    async def lane() -> None:
        for client in turns:
            await milliseconds(client, workflow)

    started = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(concurrency)))
    return runs / (time.perf_counter() - started)


async def until_sealed(auditor: Client, patience: float = 60) -> float:
    """The seconds until all that is committed now is under a signed checkpoint."""
    started = time.perf_counter()
    size = (log := await auditor.get_log()).size
    while log.sealed < size:
        if log.alarm or time.perf_counter() - started > patience:
            raise FoureyesError(
                f"The log was not sealed: {log.alarm or 'the audit agent is too far behind'}."
            )
        await asyncio.sleep(0.02)
        log = await auditor.get_log()
    return time.perf_counter() - started


async def _verified(auditor: Client, key_file: Path) -> int:
    with TemporaryDirectory() as folder:
        records = await auditor.export(bundle := Path(folder, "bundle.zip"), payloads=False)
        if failures := verify(bundle, key_file.read_text()).failures:
            raise FoureyesError(f"The benchmark's log does not verify: {failures[0].text}")
    return records
