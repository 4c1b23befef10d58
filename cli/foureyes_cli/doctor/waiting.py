"""Runs that wait, and that the deployed code cannot finish."""

import asyncio
from collections import defaultdict

from foureyes.client.client import Client

_GATES_READ = 1_000
_RUNS_READ = 50
"""Of each kind: paused, blocked, and waiting with no gate. Each takes a call."""

REMEDY = (
    "Before anyone votes, deploy the code that they started with, and give changed code a new skill "
    "version. Or cancel them."
)


async def misfits(client: Client) -> dict[str, str]:
    """Each warning of the tenant's runs, with a sentence that says which runs have it."""
    runs: defaultdict[str, set[str]] = defaultdict(set)
    held = [
        it for state in ("paused", "blocked") for it in await client.list_runs(state=state, limit=_RUNS_READ)
    ]
    waiting = await client.list_runs(state="waiting", limit=_GATES_READ)
    held += [run for run in waiting if all(it.kind != "gate" for it in run.waits)][:_RUNS_READ]
    for found in (
        await client.list_gates(limit=_GATES_READ, brief=True),
        await asyncio.gather(*(client.get_run(it.run_id) for it in held)),
    ):
        for it in found:
            for warning in it.warnings:
                runs[warning].add(it.run_id)
    return {warning: _affected(ids) for warning, ids in runs.items()}


def _affected(run_ids: set[str]) -> str:
    if len(run_ids) == 1:
        return f"That affects the run {min(run_ids)}."
    return f"That affects {len(run_ids):,} runs, such as {min(run_ids)}."
