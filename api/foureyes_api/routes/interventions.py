"""What operators do: stopping and resuming, halts and dead letters."""

from dataclasses import dataclass
from typing import Any

from foureyes import Client
from foureyes.client.values import Change, DeadLetter, Halt, Receipt, Run
from foureyes_api.operation import Name, Reason, operation
from foureyes_api.replies import USUAL_LIMIT, Cursor, Limit, Page, page_of
from foureyes_api.routes.runs import ChangedRun, afterwards, changed


class HaltScope(Reason):
    """With only a reason, it is the whole tenant."""

    workflow: Name = ""
    skill: Name = ""
    everything: bool = False
    """All the token's tenants."""


class Override(Reason):
    output: Any


class Settlement(Reason):
    applied: bool
    output: Any = None
    """If it was applied, its result, which its undo would be given."""


@dataclass(frozen=True)
class LiftedHalts:
    """The halts that a call lifted, and those that are still on."""

    lifted: tuple[Halt, ...]
    remaining: list[Halt]


@operation("POST", "/runs/{run_id}/cancel", is_urgent=True)
async def cancel_run(client: Client, run_id: str, body: Reason) -> Receipt:
    """Stop a run. An effect that has started goes on, and the receipt says what became of it."""
    return await client.cancel(run_id, reason=body.reason)


@operation("POST", "/runs/{run_id}/pause", is_urgent=True)
async def pause_run(client: Client, run_id: str, body: Reason) -> ChangedRun:
    """Let running steps finish, and start no other."""
    return ChangedRun(**await changed(client, await client.pause(run_id, reason=body.reason)))


@operation("POST", "/runs/{run_id}/resume")
async def resume_run(client: Client, run_id: str, body: Reason) -> ChangedRun:
    """Lift every operator's pause."""
    return ChangedRun(**await changed(client, await client.resume(run_id, reason=body.reason)))


@operation("POST", "/runs/{run_id}/rollback", status=201)
async def roll_back_run(client: Client, run_id: str, body: Reason) -> Run:
    """Start a run that, once its gate is passed, undoes this one's effects."""
    started = await client.roll_back(run_id, reason=body.reason)
    return await afterwards(client.get_run(started.run_id))


@operation("GET", "/halts")
async def list_halts(client: Client) -> Page[Halt]:
    """The halts that are on."""
    return Page(await client.list_halts())


@operation("POST", "/halts", is_urgent=True)
async def halt(client: Client, body: HaltScope) -> Receipt:
    """Stop the tenant, or one of its workflows or skills."""
    return await client.halt(**dict(body))


@operation("POST", "/halts/lift")
async def unhalt(client: Client, body: HaltScope) -> LiftedHalts:
    """Lift the halts that have this scope, whoever set them."""
    remaining = await client.unhalt(**dict(body))
    return LiftedHalts(remaining.lifted, remaining)


@operation("GET", "/dead-letters")
async def list_dead_letters(
    client: Client, cursor: Cursor = "", limit: Limit = USUAL_LIMIT
) -> Page[DeadLetter]:
    """The steps and messages that will not be tried again."""
    return page_of(await client.list_dead_letters(limit=limit, after=cursor), limit, lambda it: it.id)


@operation("POST", "/dead-letters/{dead_letter_id}/redrive", status=204)
async def redrive(client: Client, dead_letter_id: str) -> None:
    """Queue a dead letter again, with a fresh allowance of attempts."""
    await client.redrive(dead_letter_id)


@operation("POST", "/steps/{step_id}/override", status=201)
async def override_step(client: Client, step_id: str, body: Override) -> Change:
    """Propose a result for a step that is a dead letter. A second operator votes at the reply's gate."""
    return await client.override(step_id, body.output, reason=body.reason)


@operation("POST", "/steps/{step_id}/settle", status=201)
async def settle_effect(client: Client, step_id: str, body: Settlement) -> Change:
    """Propose what an effect of unknown outcome did. A second operator votes at the reply's gate."""
    return await client.settle(step_id, **dict(body))
