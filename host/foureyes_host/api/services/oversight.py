"""The report on oversight: sums by period, workflow and person."""

from itertools import groupby

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes.oversight.periods import edges
from foureyes.records import CHANGE, EventType
from foureyes.text.times import read_zone
from foureyes_host.access import check_name
from foureyes_host.api.call import Call
from foureyes_host.api.services.search import parse_time
from foureyes_host.audit.access_log import RecordRead
from foureyes_host.audit.reading import until_sequenced
from foureyes_host.core import Core
from foureyes_host.store.ledger import timestamp
from foureyes_host.store.oversight import spans
from foureyes_host.store.queries import columns
from foureyes_protos.oversight_pb2 import Figures, FiguresRequest


class Oversight:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def GetWorkflowFigures(self, request: FiguresRequest, call: Call) -> Figures:
        return await self._figures(request, call, of_people=False)

    async def GetPersonFigures(self, request: FiguresRequest, call: Call) -> Figures:
        found = await self._figures(request, call, of_people=True)
        scope = {"since": found.edges[0], "until": found.edges[-1], "workflow": request.workflow or None}
        read = RecordRead(call.caller, call.tenant(request.tenant), EventType.OVERSIGHT_READ, scope)
        await self._core.commits.submit(read)
        return found

    async def _figures(self, request: FiguresRequest, call: Call, *, of_people: bool) -> Figures:
        tenant, db = call.tenant(request.tenant), self._core.database
        if request.workflow:
            check_name(request.workflow, "name of a workflow")
        period = parse_time(request.since), parse_time(request.until)
        times = edges(
            *period, request.by, read_zone(request.zone), await db.value("now", db.clock_offset, [])
        )
        hidden = "" if call.caller.may_see(tenant, CHANGE) else CHANGE
        await until_sequenced(db, tenant)
        wanted = request.workflow, hidden, of_people, limits.REPORT_FIGURES + 1
        rows = await db.fetch("sum_oversight", tenant, *columns(spans(times)), *wanted)
        if len(rows) > limits.REPORT_FIGURES:
            raise InvalidInput(
                f"The report would have over {limits.REPORT_FIGURES:,} figures. Ask for one workflow, longer "
                "periods or less time."
            )
        found = Figures(edges=map(timestamp, times))
        for (place, workflow, person), group in groupby(rows, lambda row: row[:3]):
            sums = {row["measure"]: f"{row['amount']:f}" for row in group}
            found.groups.add(period=place, workflow=workflow, person=person, sums=sums)
        return found
