"""The report on oversight."""

from typing import Annotated, Literal

from pydantic import Field

from foureyes import Client, Oversight
from foureyes.text.times import read_moment, read_zone
from foureyes_api.operation import Moment, Name, operation

_By = Annotated[Literal["", "day", "week", "month"], Field(description="By default, there is one period.")]
_Zone = Annotated[Name, Field(description="Of dates and periods.", examples=["Europe/London"])]
_People = Annotated[bool, Field(description="Add each person's votes. It needs an auditor, and is recorded.")]


@operation("GET", "/oversight")
async def get_oversight(
    client: Client,
    since: Moment = "",
    until: Moment = "",
    by: _By = "",
    zone: _Zone = "UTC",
    workflow: Name = "",
    people: _People = False,
) -> Oversight:
    """Volumes, outcomes, decisions at gates and model cost, for each workflow. By default, of 30 days."""
    clocks = read_zone(zone)
    start, end = read_moment(since, "'since'", zone=clocks), read_moment(until, "'until'", zone=clocks)
    return await client.get_oversight(
        since=start, until=end, by=by, zone=zone, workflow=workflow, people=people
    )
