"""A proposal's page, and the list of proposals."""

import pytest

from foureyes.workflow.definition import Definition
from tests.people.tenants import WHY
from tests.support.console import soup, words
from tests.support.payments import Payments


def with_one_approver(definition):
    data = definition.brief()
    gate = next(it for it in data["nodes"] if it["kind"] == "gate")
    gate["quorum"]["tiers"][-1]["quorum"] = 1
    return Definition.from_data(data)


@pytest.mark.long
async def test_it_leads_with_what_it_loosens_and_says_when_it_is_out_of_date(system, visitor):
    await system.publish(app := Payments().app)
    admin, second = await system.client("acme/admin"), await visitor("acme/admin2")
    [definition] = app.definitions()
    change = await admin.publish_workflow(with_one_approver(definition))
    path = f"/t/acme/gates/{change.gate_id}"
    page = soup(await second.get(path))
    assert [it["id"] for it in page.select("section")][:2] == ["loosens", "changes"]
    first, by_the_host = (it.text for it in page.select("#loosens li"))
    assert first.endswith("above 1,000.00 USD and up to 10,000.00 USD: from 2 approvers to 1 approver.")
    assert by_the_host.startswith("'pay' will no longer need today's tiers on the plan's")
    assert [it.text for it in page.select("#changes h3")] == ["The gate check"]
    assert all(it.find_parent("details", open=False) for it in page.select("pre"))
    assert "will no longer need today's tiers" in words(await second.get("/t/acme/proposals"))

    other = await admin.publish_workflow(definition.model_copy(update={"description": "It pays."}))
    await (await system.client("acme/admin2")).second(other, **WHY)
    page = await second.get(path)
    assert "This proposal is out of date." in words(page)
    assert not soup(page).find("button", value="approve") and soup(page).find("button", value="reject")
    assert "Out of date" in words(await second.get("/t/acme/proposals"))


async def test_the_navigation_offers_each_role_its_groups_and_the_open_groups_pages(visitor):
    for who, path, rows in [
        ("maker", "schedules", ["Inbox Runs Workflows", "Workflows Schedules"]),
        ("operator", "oversight", ["Inbox Runs Operations Oversight Workflows Controls"]),
        ("auditor", "oversight", ["Inbox Runs Operations Audit Workflows Controls", "Records Oversight"]),
    ]:
        navs = soup(await (await visitor(f"acme/{who}")).get(f"/t/acme/{path}")).select(".top nav, .pages")
        assert [" ".join(it.text.split()) for it in navs] == rows
        assert [it.text for nav in navs for it in nav.select("[aria-current=page]")] == [path.capitalize()]
