"""The host's part in a backtest: the record of what it reads, and its report on a proposal."""

from foureyes import limits
from foureyes.backtest.report import Backtest
from foureyes.errors import InvalidInput
from foureyes.ids import is_id
from foureyes.records import EventType
from foureyes_host.access import check_name
from foureyes_host.api.call import Call
from foureyes_host.api.services.records import as_page
from foureyes_host.audit.access_log import RecordRead
from foureyes_host.audit.reading import with_payloads
from foureyes_host.controls.backtests import Attach
from foureyes_host.core import Core
from foureyes_host.store.blocks import read_lines
from foureyes_protos import backtests_pb2, common_pb2, records_pb2


class Backtests:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def NoteBacktest(self, request: backtests_pb2.NoteBacktestRequest, call: Call) -> common_pb2.Empty:
        tenant, run_ids = call.tenant(request.tenant), sorted(request.run_ids)
        check_name(request.workflow, "workflow's name")
        check_name(request.version, "version", "[0-9a-f]{64}")
        if len(run_ids) > limits.BATCH_ITEMS or not all(map(is_id, run_ids)):
            raise InvalidInput(f"One call may name at most {limits.BATCH_ITEMS:,} runs, each by its id.")
        data = {"workflow": request.workflow, "version": request.version, "runs": run_ids}
        if run_ids:  # with none, a client only asks whether it may
            await self._core.commits.submit(RecordRead(call.caller, tenant, EventType.BACKTEST_READ, data))
        return common_pb2.Empty()

    async def AttachBacktest(
        self, request: backtests_pb2.AttachBacktestRequest, call: Call
    ) -> records_pb2.Record:
        tenant, run_id, db = call.tenant(request.tenant), request.run_id, self._core.database
        attach = Attach(call.caller.principal, tenant, run_id, Backtest._read(request.report))
        seq = await self._core.commits.submit(attach)
        lines, _ = await read_lines(db, [(run_id, seq, seq)])
        return as_page(await with_payloads(db, lines)).records[0]
