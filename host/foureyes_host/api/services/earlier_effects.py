"""What a fork's approver is shown of the effects that it could repeat, read from their own runs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from foureyes import limits
from foureyes.engine.state import StepState
from foureyes.ids import StepId
from foureyes_host.store.ledger import Ledger, Unreadable
from foureyes_host.store.queries import Queries, columns
from foureyes_host.store.steps import step_from_row
from foureyes_protos import runs_pb2


async def show_earlier(db: Queries, effects: Sequence[runs_pb2.EarlierEffect]) -> int:
    """Fills in the latest of them, as many as fit in a frame. Gives the bytes that it has added."""
    steps = await read_steps(db, (it.step_id for it in effects))
    gates = await read_steps(
        db, (f"{id.partition('.')[0]}.{it.approval}" for id, it in steps.items() if it.approval)
    )
    found = []
    for it in reversed(effects):
        if step := steps.get(it.step_id):
            gate = (approval := gates.get(f"{it.run_id}.{step.approval}")) and approval.gate
            it.approvers.extend(gate.approvers if gate else ())
            found.append((it, gate.digest if gate else step.input or "", step.output or ""))
    ledger = Ledger(db)
    await ledger.load(
        ((it.run_id, digest) for it, *digests in found for digest in digests), limits.FRAME_BYTES
    )
    for it, plan, result in found:
        it.plan, it.result = ledger.bodies.get(plan, b""), ledger.bodies.get(result, b"")
    return sum(it.ByteSize() for it in effects)


async def read_steps(db: Queries, ids: Iterable[str]) -> dict[str, StepState]:
    wanted, found = [*filter(None, map(StepId.parse, ids))], {}
    for row in await db.fetch("get_steps", *columns(wanted)) if wanted else ():
        with suppress(Unreadable):  # its gate still names it
            step = step_from_row(row)
            found[f"{row[0]}.{step.key}"] = step
    return found
