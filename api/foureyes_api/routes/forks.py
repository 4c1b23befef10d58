"""Running a run again."""

from foureyes import Client
from foureyes.client.forks import ForkPreview
from foureyes_api.operation import IdempotencyKey, Name, Reason, operation
from foureyes_api.routes.runs import ChangedRun, changed


class NewFork(Reason):
    from_step: Name = ""
    """The step to run again. By default, where the run stopped."""
    current: bool = False
    """Follow the workflow's current version, and not the run's own."""


@operation("POST", "/runs/{run_id}/forks", status=201)
async def fork_run(
    client: Client, run_id: str, body: NewFork, idempotency_key: IdempotencyKey = ""
) -> ChangedRun:
    """Start a run that keeps this one's outputs up to a step, and none of its approvals.

    A run that is open is cancelled. The same run and `Idempotency-Key` give the same fork.
    """
    fork = await client.fork(
        run_id, reason=body.reason, from_step=body.from_step, current=body.current, key=idempotency_key
    )
    return ChangedRun(**await changed(client, fork))


@operation("GET", "/runs/{run_id}/fork-preview")
async def preview_fork(
    client: Client, run_id: str, from_step: Name = "", current: bool = False
) -> ForkPreview:
    """What a fork would keep, do again or refuse."""
    return await client.preview_fork(run_id, from_step=from_step, current=current)
