"""The faults. Each does its harm, mends what it broke, and gives how many things it hit."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from foureyes.records import AUDIT
from tests.chaos import careless_faults
from tests.chaos.cluster import HOSTS, LEASE_SECONDS, LINKS, ROLES, replicas
from tests.chaos.outside import AFTER_COMMIT, BANK_READ, BEFORE_COMMIT, MODEL, SILENCE, response
from tests.support.scripted_model import says

_FOLLOW_UP_SECONDS = 45
"""How long a fault waits for a step that it has hit to come round again, which other faults may delay."""

_TRIES = 3
"""How often a step asks the model for a usable answer."""

_PROSE = response(200, says("Certainly! It is approved.").body)
_ERROR = {"error": {"message": "A fault."}}
_REPLIES = {
    "429": [response(429, _ERROR)],
    "500": [response(500, _ERROR)],
    "garbage": [
        response(200, b"<html>\xff\x00 Service moved"),
        response(200, {}),
        response(200, None),
        response(200, [1]),
        _PROSE,
        response(200, {"account": "cut short"})[:-9],
        b"\x16\x03\x01 not HTTP\r\n\r\n",
    ],
    "silence": [SILENCE],
}


class Kind(NamedTuple):
    inflict: Callable
    targets: tuple
    """Faults on one target take turns. Others overlap."""
    hits: str
    weight: int = 1


async def _catch_at_work(cluster, role, at_the_bank):
    point = at_the_bank if role == "apply" else MODEL
    return await cluster.traps.catch(point, lambda call: call.role == role)


async def _catch_again(cluster, first):
    with suppress(TimeoutError):
        async with asyncio.timeout(_FOLLOW_UP_SECONDS):
            return await cluster.traps.catch(
                first.point, lambda call: (call.role, call.subject) == (first.role, first.subject)
            )


async def _kill(cluster, name, dice):
    await cluster.end(name, signal.SIGKILL)
    await asyncio.sleep(dice.uniform(0, 1))
    await cluster.start(name)
    return 1


async def _kill_worker(cluster, role, dice):
    """In the middle of a step. A write that it had sent may reach the bank after its successor's."""
    call = await _catch_at_work(cluster, role, dice.choice((BEFORE_COMMIT, AFTER_COMMIT)))
    asyncio.get_running_loop().call_later(dice.uniform(0.1, 3 * LEASE_SECONDS), call.release)
    return await _kill(cluster, call.worker, dice)


async def _freeze_worker(cluster, role, dice):
    """It wakes while its successor is at the same point of the same step, and is given a head start."""
    call = await _catch_at_work(cluster, role, BEFORE_COMMIT)
    cluster.signal(call.worker, signal.SIGSTOP)
    try:
        if successor := await _catch_again(cluster, call):
            asyncio.get_running_loop().call_later(4, successor.release)
    finally:
        call.release()
        cluster.signal(call.worker, signal.SIGCONT)
    return bool(successor)


async def _roll(cluster, target, dice):
    names = {"hosts": HOSTS, AUDIT: [AUDIT]}.get(target) or replicas(target)
    for name in names:
        await cluster.restart(name)
    return len(names)


async def _kill_host(cluster, _, dice):
    return await _kill(cluster, dice.choice(HOSTS), dice)


async def _crash_postgres(number, cluster, _, dice):
    return await cluster.crash_postgres(number, dice.uniform(0.2, 1.5))


async def _in_use(cluster, kind, dice):
    """One host's link, or both. Other faults can leave them with no connection for a while."""
    links = dice.sample(cluster.links[kind], len(HOSTS))
    await careless_faults.within_reason(lambda: any(link.connections for link in links), _FOLLOW_UP_SECONDS)
    return sorted(links, key=lambda link: not link.connections)[: dice.choice((1, 1, 2))]


async def _cut(cluster, kind, dice):
    """Replies are lost first, so some of what the cut leaves unanswered has been done."""
    links = await _in_use(cluster, kind, dice)
    for link in links:
        link.replies.clear()
    await asyncio.sleep(dice.uniform(0.1, 0.6))
    hit = sum(link.connections for link in links)
    for link in links:
        await link.cut()
        link.resume()
    return hit


async def _stall(cluster, kind, dice):
    links = await _in_use(cluster, kind, dice)
    for link in links:
        link.calls.clear()
        link.replies.clear()
    hit = sum(link.connections for link in links)
    await asyncio.sleep(dice.uniform(0.5, 2.5) * LEASE_SECONDS)
    for link in links:
        link.resume()
    return max(hit, sum(link.connections for link in links))


async def _spoil(points, how, cluster, _, dice):
    hit = await _babble(cluster) if (points, how) == ((MODEL,), "garbage") else 0
    for point in points * dice.randint(2, 4):
        (await cluster.traps.catch(point)).release(dice.choice(_REPLIES[how]))
        hit += 1
    return hit


async def _babble(cluster):
    """One review gets nothing but prose, which makes it a dead letter."""
    call, hit = await cluster.traps.catch(MODEL, lambda call: call.role == "approve"), 0
    while call:
        call.release(_PROSE)
        hit += 1
        call = hit < _TRIES and await _catch_again(cluster, call)
    return hit


def _spoiling(name, *points):
    return {
        name.format(how): Kind(partial(_spoil, points, how), (name.format(how),), "calls") for how in _REPLIES
    }


KINDS = {
    "kill-worker": Kind(_kill_worker, ROLES, "processes", weight=4),
    "kill-audit-agent": Kind(_kill, (AUDIT,), "processes"),
    "kill-host": Kind(_kill_host, ("hosts",), "processes", weight=2),
    "freeze-worker": Kind(_freeze_worker, ROLES, "processes", weight=3),
    "roll-workers": Kind(_roll, (*ROLES, AUDIT), "processes"),
    "roll-hosts": Kind(_roll, ("hosts",), "processes"),
    "handler-blocks": Kind(careless_faults.block, ROLES, "steps"),
    "handler-crashes": Kind(careless_faults.crash, ROLES, "steps"),
    "handler-swallows-cancel": Kind(careless_faults.swallow, ROLES, "steps"),
    "redeploy-changed-type": Kind(careless_faults.change_type, ("apply",), "processes"),
    "stop-postgres-at-once": Kind(partial(_crash_postgres, signal.SIGQUIT), ("postgres",), "recoveries"),
    "kill-postgres": Kind(partial(_crash_postgres, signal.SIGKILL), ("postgres",), "recoveries"),
    **{f"cut-{link.lower()}": Kind(_cut, (link,), "connections") for link in LINKS},
    **{f"stall-{link.lower()}": Kind(_stall, (link,), "connections") for link in LINKS},
    **_spoiling("model-{}", MODEL),
    **_spoiling("bank-{}-before-commit", BANK_READ, BEFORE_COMMIT),
    **_spoiling("bank-{}-after-commit", AFTER_COMMIT),
}
