"""The gates and the forms that wait for people."""

from contextlib import suppress

from starlette.responses import Response

from foureyes.client.values import Gate
from foureyes.client.waits import OpenForm
from foureyes.errors import Refused
from foureyes_console.visit import Visit, page

_PAGE = 50


@page("/inbox")
async def inbox(visit: Visit) -> Response:
    return await _show(visit, await visit.client.inbox(limit=_PAGE + 1, brief=True), is_mine=True)


@page("/gates")
async def open_gates(visit: Visit) -> Response:
    gates = await visit.client.list_gates(limit=_PAGE + 1, after=visit.text("after"), brief=True)
    return await _show(visit, gates, is_mine=False)


async def _show(visit: Visit, gates: list[Gate], *, is_mine: bool) -> Response:
    forms: list[OpenForm] = []
    if visit.has("maker", "checker", "operator", "auditor"):
        with suppress(Refused):  # the role may be in another of their tenants
            after = visit.text("forms_after")
            forms = await visit.client.list_forms(mine=is_mine, limit=_PAGE + 1, after=after)
    return visit.show(
        "inbox",
        gates=gates[:_PAGE],
        has_more=len(gates) > _PAGE,
        forms=sorted(forms[:_PAGE], key=lambda it: (not it.expires_at, it.expires_at or "")),
        last_form=forms[_PAGE - 1].form_id if len(forms) > _PAGE else None,
        is_mine=is_mine,
    )
