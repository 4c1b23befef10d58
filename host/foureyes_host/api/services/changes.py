"""A proposed change, as its proposer is told of it."""

from foureyes.ids import StepId
from foureyes_host.controls.change import GATE
from foureyes_host.store.live_run import LiveRun
from foureyes_protos import common_pb2


def describe_change(run: LiveRun | None) -> common_pb2.Change:
    if run is None:
        return common_pb2.Change()
    run_id = run.state.id
    return common_pb2.Change(
        run_id=run_id, gate_id=str(StepId(run_id, GATE, 1)), digest=run.state.request, tenant=run.tenant
    )
