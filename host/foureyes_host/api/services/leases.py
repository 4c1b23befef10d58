"""The check on a call that a worker makes for a step that it holds."""

from foureyes.errors import LeaseLost
from foureyes_host.api.call import Call
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.queries import Queries, Row
from foureyes_protos import workers_pb2


async def held_step(db: Queries, call: Call, tenant: str, lease: workers_pb2.Lease) -> Delivery:
    return held(await db.row("get_deliveries", [lease.delivery_id]), call, tenant, lease)


def held(row: Row | None, call: Call, tenant: str, lease: workers_pb2.Lease) -> Delivery:
    step = row and Delivery.from_row(row)
    holder = "leased", lease.attempt, tenant, call.caller.principal
    if not (step and step.run_id) or (step.state, step.attempt, step.tenant, step.principal) != holder:
        raise LeaseLost(f"{call.caller.principal} does not hold that attempt at a step.")
    return step
