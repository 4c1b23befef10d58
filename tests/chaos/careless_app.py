"""The app under test, whose steps misbehave when a fault leaves an order in the folder CHAOS_ORDERS.

An order is a file, named after a role, that holds a verb. The next step of that role takes it by renaming it
after itself. While the file `changed-type` exists, a worker starts with another type for the effect's plan.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from foureyes import App, Money, StepContext, usd
from foureyes_examples.bank.client import Change, shared_bank
from tests.chaos.acting import app

CRASHED = 86
CHANGED_TYPE = "changed-type"
_ORDERS = Path(os.environ.get("CHAOS_ORDERS", ""))


def _take_order(role, step):
    """Only the order to crash holds for later attempts too."""
    taken = _ORDERS / f"{role} {step}"
    with suppress(FileNotFoundError):
        if not taken.exists():
            (_ORDERS / role).rename(taken)
        order = taken.read_text()
        if not order.startswith("crash"):
            taken.write_text(f"taken {os.getpid()}")
        return order.split()
    return [None]


async def _ignore_cancellation():
    with suppress(asyncio.CancelledError):
        await asyncio.Future()


def _obeying(role, function):
    async def run(ctx, *inputs):
        match _take_order(role, ctx._step.id):
            case ["block", seconds]:
                time.sleep(float(seconds))
            case ["crash"]:
                os._exit(CRASHED)
            case ["swallow"]:
                await _ignore_cancellation()
                with suppress(Exception):
                    await function(ctx, *inputs)
                while True:
                    await _ignore_cancellation()
        return await function(ctx, *inputs)

    return run


class Renamed(BaseModel):
    account: str
    old: Money
    limit: Money = usd(999_999)


async def find_change(ctx: StepContext, plan: Renamed) -> Change | None:
    return await shared_bank().find_change(ctx.tenant, ctx.idempotency_key)


async def set_limit(ctx: StepContext, plan: Renamed) -> Change:
    return await shared_bank().set_limit(
        ctx.tenant, plan.account, plan.limit, expect=plan.old, key=ctx.idempotency_key
    )


if "CHAOS_ORDERS" in os.environ:
    for skill in app.skills:
        skill.function = _obeying(skill.role, skill.function)
    if (_ORDERS / CHANGED_TYPE).exists() and "SAMPLE_BANK_TOKEN" in os.environ:
        app = App()
        app.effect(lookup=find_change)(set_limit)
