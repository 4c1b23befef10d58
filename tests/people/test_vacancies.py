"""The warnings of a removal."""

import pytest

from foureyes import App, Form, Money, Quota, Tiers, limits, usd
from foureyes_local.publishing import publish_all
from tests.people.tenants import WHY
from tests.support.payments import gate_of, submit, vote


def told(removal, *kinds):
    return [(it.name, it.text) for it in removal.warnings if it.kind in kinds]


async def test_each_duty_is_named_alike_before_at_and_after_the_removal(system, admin, admin2):
    roles = ["admin", "operator", "checker"]
    ann = await system.client(token=await system.new_key("acme/ann", roles, groups=["risk"]))
    app, maker = App(), await system.client("acme/maker")
    app.workflow("ask", owner="tests").wait(Form("details", str, person="acme/ann"))
    flow = app.workflow("wire", owner="acme/admin", responsible={"gates": "acme/ann"})
    flow.gate("check", subject=flow.request, group="risk")
    await system.set_rules({"owners": {"tests": "acme/ann", "foureyes": "acme/ann"}})
    await publish_all(admin, admin2, app.definitions())
    await admin2.second(
        await admin.set_schedule("daily", "wire", "x", cron="0 0 * * *", zone="UTC", owner="acme/ann"), **WHY
    )
    for name in ("ask", "wire"):
        await (await maker.submit(name, "x")).wait()
    issued, proposal = await ann.create_key("acme/bob", ["maker"]), await ann.set_rules({"concurrency": 1})

    preview = await admin.preview_removal("acme/ann")
    assert [(it.kind, it.name) for it in preview.warnings] == [
        ("operators", "acme"),
        ("open_gates", "wire.check"),
        ("published_gate", "wire.check"),
        ("published_gate", "plan.approval"),
        ("schedule", "daily"),
        ("form", "ask.details"),
        ("open_forms", "acme/ann"),
        ("proposal", proposal.run_id),
        ("sponsored_key", issued.key_id),
        ("steward", "foureyes"),
        ("office", "tests"),
        ("responsible", "ask"),
        ("responsible", "wire"),
        ("open_runs", "acme/ann"),
    ]
    assert "in 3 waiting runs" in preview.warnings[-1].text
    for _ in range(2):
        assert (await admin.remove_person("acme/ann", **WHY)).warnings == preview.warnings
    assert (await admin.preview_removal("acme/maker")).warnings == ()


async def test_an_open_gate_is_named_only_if_their_going_is_what_blocks_it(
    system, admin, payments, monkeypatch
):
    for name in ("checker1", "checker2"):
        await system.token(f"acme/{name}")
    needs_one, needs_two, has_their_vote = [await submit(system, it) for it in ("500", "5000", "5000")]
    blocked_anyway = await submit(system, "5000", by="acme/checker2")
    await vote(system, "acme/checker1", await gate_of(system, has_their_vote))
    [(name, text)] = told(await admin.preview_removal("acme/checker1"), "open_gates")
    runs = needs_one, needs_two, has_their_vote, blocked_anyway
    assert (name, [it.run_id in text for it in runs]) == ("pay.check", [False, True, False, False])

    await system.set_rules({"limits": {"people": {"acme/checker2": usd(200)}}})
    [(_, text)] = told(await admin.preview_removal("acme/checker1"), "open_gates")
    assert [it.run_id in text for it in runs] == [True, False, False, False]
    monkeypatch.setattr(limits, "LEAVER_GATES", 1)
    assert (
        "Only 1 of their open gates"
        in told(await admin.preview_removal("acme/checker1"), "open_gates")[-1][1]
    )


TIERS = Tiers("request", {usd(100): 1, usd(1_000): 2, usd(10_000): 3})


@pytest.mark.parametrize(
    ("gate", "limit", "needs"),
    [
        ({"quorum": 2}, None, None),
        ({"quorum": 3}, None, "3 of 'risk',"),
        ({"quorum": 4}, None, None),
        ({"tiers": TIERS}, None, "3 of 'risk' for 1,000.01 USD"),
        ({"tiers": TIERS}, usd(500), "2 of 'risk' for 500.01 USD"),
        ({"quorum": 2, "amount": "request"}, usd(500), "2 of 'risk' for 500.01 USD"),
        ({"quorum": 2}, usd(500), None),
        ({"also": [Quota(group="legal", when="true")]}, None, "1 of 'risk' and 1 of 'legal'"),
    ],
)
async def test_a_published_gate_is_named_with_the_least_that_could_no_longer_pass(
    system, admin, gate, limit, needs
):
    await system.new_key("ann", ["checker"], groups=["risk", "legal"])
    for name in ("checker1", "checker2"):
        await system.token(f"acme/{name}")
    flow = (app := App()).workflow("wire", owner="tests", input=Money)
    flow.gate("check", subject=flow.request, group="risk", **gate)
    await system.publish(app)
    await system.set_rules({"limits": {"people": {"acme/checker2": limit} if limit else {}}})
    found = told(await admin.preview_removal("ann"), "published_gate")
    assert [needs in text for _, text in found] == [True] * bool(needs)
