"""A proposed change, as its proposer is told of it."""

from foureyes.ids import StepId
from foureyes_host.controls.change import Proposed
from foureyes_protos import common_pb2


def describe_change(proposed: Proposed | None) -> common_pb2.Change:
    if proposed is None:
        return common_pb2.Change()
    run, [gate] = proposed.run, proposed.run.graph.gates
    return common_pb2.Change(
        run_id=run.state.id,
        gate_id=str(StepId(run.state.id, gate, 1)),
        digest=run.state.request,
        tenant=run.tenant,
        needs_signature=proposed.can_sign,
    )
