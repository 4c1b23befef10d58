"""What a cancel or a halt achieved."""

import asyncio
import time

from foureyes.engine.state import StepState
from foureyes.net import wire
from foureyes_host.runs.interventions import Stopped
from foureyes_host.store.database import Database
from foureyes_host.store.queries import columns
from foureyes_host.store.steps import step_from_row
from foureyes_protos import common_pb2

_WAIT_SECONDS = wire.START_SECONDS + 1
"""By then, every permission to start an effect has been used, or is too old to be."""


def _outcome(step: StepState) -> str:
    if step.state == "done":
        return "already_applied"
    return "unknown" if step.started and step.state != "stale" else "stopped"


async def receipt_for(database: Database, stopped: Stopped) -> common_pb2.Receipt:
    """Effects that are under way get a moment to finish, and lookups to answer."""
    ids, deadline = list(map(str, stopped.effects)), time.monotonic() + _WAIT_SECONDS
    while ids and time.monotonic() <= deadline:
        states = await database.fetch("states_of_deliveries", ids)
        if not any(effect_attempt and state != "dead" for state, effect_attempt in states):
            break
        await asyncio.sleep(0.05)
    rows = await database.fetch("get_steps", *columns(stopped.effects)) if ids else []
    effects = {f"{it['run_id']}.{it['name']}.{it['round']}": _outcome(step_from_row(it)) for it in rows}
    return common_pb2.Receipt(
        outcome=next((it for it in ("unknown", "already_applied") if it in effects.values()), "stopped"),
        stopped=stopped.steps,
        unchanged=stopped.unchanged,
        effects=[
            common_pb2.Receipt.Effect(step_id=id, outcome=outcome) for id, outcome in sorted(effects.items())
        ],
    )
