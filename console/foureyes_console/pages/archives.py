"""The archives that old runs have gone to, and whether archiving is failing."""

from starlette.responses import Response

from foureyes.workflow.rules import Rules
from foureyes_console.visit import Visit, page

_PAGE = 50


@page("/archives")
async def listed(visit: Visit) -> Response:
    found = await visit.client.list_archives(before=min(visit.number("before"), 2**31 - 1), limit=_PAGE)
    return visit.show("archives", found=found, rules=Rules.from_data(await visit.client.get_rules()))
