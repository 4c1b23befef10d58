"""What a halt or a cancel achieved, on a page that can be reloaded without doing it again."""

from datetime import UTC, datetime

from starlette.responses import Response

from foureyes.client.values import Receipt
from foureyes.errors import NotFound
from foureyes_console.visit import Visit, page

_LISTED = 40
_ADDRESS_CHARS = 2_800
"""A proxy may refuse a redirect to a longer one."""
_BY_CERTAINTY = ("unknown", "already_applied", "stopped")


def go_to_receipt(
    visit: Visit, receipt: Receipt, *, run_id: str = "", workflow: str = "", skill: str = ""
) -> Response:
    """A cancel's, given `run_id`, or else a halt's. The console stores nothing, so the address holds it."""
    effects = sorted(receipt.effects.items(), key=lambda it: _BY_CERTAINTY.index(it[1]))
    about = {
        "owner": [visit.tenant, visit.me.principal],
        "at": datetime.now(UTC).isoformat(),
        "run_id": run_id,
        "scope": [workflow or None, skill or None],
    }
    for listed in range(_LISTED, -1, -1):
        content = about | {
            "receipt": [receipt.outcome, receipt.stopped, dict(effects[:listed]), receipt.unchanged],
            "unlisted": len(effects[listed:]),
        }
        if len(url := visit.url("receipt", of=visit.site.receipts.seal(content))) <= _ADDRESS_CHARS:
            break
    return visit.go(url)


@page("/receipt")
async def show(visit: Visit) -> Response:
    content = visit.site.receipts.open(visit.text("of"))
    if content is None or content["owner"] != [visit.tenant, visit.me.principal]:
        raise NotFound(
            "There is no such receipt. One can be read for 8 hours, by the person who was given it."
        )
    receipt, run_id = Receipt(*content["receipt"]), content["run_id"]
    if receipt.unchanged:
        title = "Nothing changed"
    elif run_id:
        title = "The run is cancelled"
    else:
        title = "The halt is on" if visit.halts_of(*content["scope"]) else "The halt has since been lifted"
    back = visit.url("runs", run_id) if run_id else visit.url("operations")
    return visit.show(
        "receipt", title=title, receipt=receipt, at=content["at"], unlisted=content["unlisted"], back=back
    )
