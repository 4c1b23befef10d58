"""The report on oversight."""

import pytest

from tests.support.payments import Payments, gate_of, submit, vote


@pytest.mark.long
async def test_dates_are_in_the_zone_and_people_are_for_auditors(system, http):
    await system.deploy(Payments().app, without=["audit"])
    await vote(system, "acme/checker1", await gate_of(system, await submit(system, "500")), "reject")
    operator, auditor = await http("operator"), await http("auditor")

    asked = {"since": "2020-01-01", "zone": "America/St_Johns", "workflow": "pay", "people": True}
    report = (await auditor.get("/v1/oversight", params=asked)).json()
    assert report["periods"] == ["2020-01-01T03:30:00.000000Z"]
    assert [it["agent_approved"]["rejected"] for it in report["workflows"]] == [1]
    assert [(it["person"], it["rejected"]) for it in report["people"]] == [("acme/checker1", 1)]

    assert (await operator.get("/v1/oversight", params=asked)).status_code == 403
    assert len((await operator.get("/v1/oversight", params={"by": "day"})).json()["periods"]) == 30
    for wrong in ({"by": "hour"}, {"zone": "Mars"}, {"until": "9999-12-31T23:59-23:00"}):
        assert (await operator.get("/v1/oversight", params=wrong)).status_code == 400
