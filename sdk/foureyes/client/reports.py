"""The client's part that reports on oversight."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from foureyes.client.calls import Calls
from foureyes.evidence.period import Period
from foureyes.oversight.figures import Oversight, Sums
from foureyes_protos.oversight_pb2 import Figures, FiguresRequest


class Reports(Calls):
    async def get_oversight(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        by: str = "",
        zone: str = "UTC",
        workflow: str = "",
        people: bool = False,
    ) -> Oversight:
        """Volumes, outcomes, decisions at gates and model cost, for each workflow. By default, of 30 days.

        `by` is `day`, `week` or `month`, as `zone` has them. `people` adds each person's votes, which only an
        auditor may read, and puts that read on record.
        """
        period = Period.of(since, until).as_fields()
        request = self._message(FiguresRequest, by=by, zone=zone, workflow=workflow, **period)
        call, service = self._connection.call, self._connection.oversight
        found = await call(service.GetWorkflowFigures, request)
        request.since, request.until = found.edges[0], found.edges[-1]
        votes = await call(service.GetPersonFigures, request) if people else Figures()
        return Oversight(
            request.since,
            request.until,
            zone,
            found.edges[:-1],
            [sums.of_workflow(it.workflow, *times) for it, sums, times in _groups(found)],
            [sums.of_person(it.person, it.workflow, *times) for it, sums, times in _groups(votes)],
        )


def _groups(found: Figures) -> Iterator[tuple[Figures.Group, Sums, tuple[str, str]]]:
    for it in found.groups:
        sums = Sums({measure: Decimal(amount) for measure, amount in it.sums.items()})
        yield it, sums, (found.edges[it.period], found.edges[it.period + 1])
