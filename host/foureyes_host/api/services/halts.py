"""The kill switch."""

from collections.abc import Iterable, Mapping, Sequence

from foureyes_host.api.call import Call
from foureyes_host.api.services.receipts import receipt_for
from foureyes_host.controls.halts import LiftHalt, SetHalt
from foureyes_host.core import Core
from foureyes_host.runs.interventions import check_reason
from foureyes_host.store.ledger import Ledger, chain_id
from foureyes_host.store.queries import Queries
from foureyes_host.store.reasons import with_reasons
from foureyes_host.store.tenants import Halt
from foureyes_protos import common_pb2, runs_pb2

_ByTenant = Mapping[str, Sequence[Halt]]


class Halts:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database

    async def Halt(self, request: runs_pb2.HaltRequest, call: Call) -> common_pb2.Receipt:
        stopped = await self._core.commits.submit(SetHalt(*_switch(request, call)))
        return await receipt_for(self._db, stopped)

    async def Unhalt(self, request: runs_pb2.HaltRequest, call: Call) -> runs_pb2.HaltList:
        lifted = await self._core.commits.submit(command := LiftHalt(*_switch(request, call)))
        self._core.poll.hurry()
        return await self._list(command.tenants, lifted)

    async def ListHalts(self, request: runs_pb2.ListHaltsRequest, call: Call) -> runs_pb2.HaltList:
        return await self._list([call.tenant(request.tenant)], {})

    async def _list(self, names: Iterable[str], lifted: _ByTenant) -> runs_pb2.HaltList:
        halts = {name: (await self._core.tenant(self._db, name))[0].halts for name in names}
        return runs_pb2.HaltList(
            halts=await _describe(self._db, halts), lifted=await _describe(self._db, lifted)
        )


async def _describe(db: Queries, halts: _ByTenant) -> list[runs_pb2.HaltList.Halt]:
    return [
        runs_pb2.HaltList.Halt(
            tenant=name, workflow=it.workflow, skill=it.skill, halted_by=it.by, halted_at=it.at, reason=reason
        )
        for name, own in halts.items()
        for it, reason in await with_reasons(Ledger(db), chain_id("controls", name), own)
    ]


def _switch(request: runs_pb2.HaltRequest, call: Call) -> tuple[str, list[str], str, str, str]:
    tenants = sorted(call.caller.tenants) if request.everything else [call.tenant(request.tenant)]
    check_reason(request.reason, "Setting or lifting a halt")
    return call.caller.principal, tenants, request.workflow, request.skill, request.reason
