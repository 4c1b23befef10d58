"""The sample `limit-change`, as its checkers meet it."""

import pytest

from foureyes_examples.limit_change import app
from tests.examples.test_limit_skills import REQUEST, bank  # noqa: F401
from tests.support.console import soup, texts
from tests.support.payments import gate_of, settled


@pytest.mark.long
async def test_it_takes_a_new_amount_from_a_note_or_from_the_field_and_is_headed_by_it(system, visitor):
    await system.deploy(app, without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("limit-change", REQUEST)).wait()
    page = f"/t/acme/gates/{(await gate_of(system, run)).gate_id}"
    for who, typed, amount in [
        ("checker1", {"reason": "Too high. Please lower to $26,000 and get a payslip"}, "26,000.00 USD"),
        ("checker2", {"reason": "Even $25,000 is a lot.", "amount": "21,500"}, "21,500.00 USD"),
    ]:
        checker = await visitor(f"acme/{who}")
        await checker.send_form(page, "/vote", choice="request_changes", **typed)
        page = f"/t/acme/gates/{(await gate_of(system, await settled(system, run))).gate_id}"
        [headline] = texts(await checker.get(page), "#now")
        assert headline.endswith(f"to {amount}")
        assert texts(await checker.get("/t/acme/inbox"), ".barred .what > b") == [headline]

    auditor = await visitor("acme/auditor")
    step = await auditor.get(f"/t/acme/steps/{run.run_id}.check.1")
    [link] = soup(step).select(".heading a.button")
    assert texts(await auditor.get(link["href"]), "#now")[0].endswith("to 50,000.00 USD")
