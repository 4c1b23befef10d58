"""The pages over HTTP, against a real host."""

from typing import Literal

import pytest
from pydantic import BaseModel

from foureyes import App, File, Money, StepContext, StepFailed
from tests.support.console import soup, words
from tests.support.payments import Payments, gate_of, one_step, settled, submit, vote
from tests.support.system import until
from tests.support.two_effects import TwoEffects, ask


@pytest.fixture
async def waiting(system):
    await system.deploy(Payments().app)
    return await gate_of(system, await submit(system, note="rent, by card 4111 1111 1111 1111"))


@pytest.mark.long
async def test_another_tenants_pages_are_not_found(waiting, visitor, system):
    token = await system.new_key("globex/all", ["checker", "operator", "auditor"], ["globex"], ["risk"])
    outsider, run = await visitor(token=token), f"runs/{waiting.run_id}"
    paths = [
        run,
        f"{run}/records",
        f"{run}/replay",
        f"{run}/change",
        f"gates/{waiting.gate_id}",
        f"steps/{waiting.gate_id}",
    ]
    for url in [
        *(f"/t/{tenant}/{it}" for tenant in ("acme", "globex") for it in paths),
        f"/t/acme/find?search={waiting.run_id}",
        "/t/acme/inbox",
        "/t/acme/audit",
    ]:
        answer = await outsider.get(url)
        assert (answer.status_code, "rent" in answer.text) == (404, False), url
    assert "No run matches" in words(await outsider.get(f"/t/globex/find?search={waiting.run_id}"))


@pytest.mark.long
async def test_a_vote_on_another_digest_is_refused_and_its_reason_is_kept(system, waiting, visitor):
    checker, page = await visitor("acme/checker1"), f"/t/acme/gates/{waiting.gate_id}"
    answer = await checker.send_form(page, "/vote", choice="approve", reason="Long thought.", digest="0" * 64)
    assert answer.is_client_error and soup(answer).textarea.text == "Long thought."
    assert (await gate_of(system, waiting)).approvers == ()

    answer = await checker.send_form(page, "/vote", choice="request_changes", reason="Say which month.")
    assert "Your request for changes is recorded" in words(answer)
    await settled(system, waiting)
    assert "This gate is closed" in words(await checker.get(page))


@pytest.mark.long
async def test_personal_data_is_masked_until_it_is_asked_for_on_record(system, waiting, visitor):
    checker = await visitor(token=await system.new_key("ann", ["checker", "unmask"], groups=["risk"]))
    page = f"/t/acme/gates/{waiting.gate_id}"
    for url in (
        page,
        f"{page}?unmask=1",
        "/t/acme/inbox",
        f"/t/acme/runs/{waiting.run_id}",
        f"/t/acme/steps/{waiting.run_id}.plan.1",
    ):
        shown = words(await checker.get(url))
        assert "[card ending 1111]" in shown and "4111 1111" not in shown
    assert "4111 1111" in words(await checker.send_form(page, waiting.gate_id, unmask="1"))
    assert {it.principal for it in await system.log() if it.event_type == "data.unmasked"} == {"ann"}


@pytest.mark.long
async def test_each_role_can_open_all_that_it_is_offered(system, waiting, visitor):
    await (await system.client("acme/admin")).set_rules({"concurrency": 5})
    for role in ("maker", "checker", "operator", "auditor", "admin"):
        person, seen, queue = await visitor(f"acme/{role}"), set(), ["/"]
        while queue:
            answer = await person.get(url := queue.pop())
            assert answer.status_code == 200, (role, url, words(answer))
            links = {it["href"].partition("#")[0] for it in soup(answer).select("a[href^='/t/']")}
            queue += links - seen
            seen |= links
        assert len(seen) > 7
    assert [it for it in await system.log() if it.event_type == "call.refused"] == []
    assert (await (await visitor("acme/maker")).get("/t/acme/audit")).status_code == 403


@pytest.mark.long
async def test_bad_addresses_and_a_host_that_is_away_are_explained(system, waiting, visitor):
    auditor = await visitor("acme/auditor")
    for path in (
        "runs?since=soon",
        "runs?reference=x",
        "runs?state=x",
        "runs/%00",
        "gates/x",
        "gates/..1",
        "steps/x",
        "audit?end=-1",
        "audit?event_type=x",
        "workflows/none",
        "workflows/pay?version=x",
        "files/x",
        "find?search=a%0Ab",
    ):
        answer = await auditor.get(f"/t/acme/{path}")
        assert answer.status_code in (400, 404) and soup(answer).find(role="alert").text, path
        assert "`foureyes" not in words(answer)
    await system.host.stop()
    answer = await auditor.get("/t/acme/runs")
    assert (answer.status_code, "Reload the page" in words(answer)) == (503, True)
    await system.host.start()


class Claim(BaseModel):
    text: str
    count: int
    amount: Money
    kind: Literal["a", "b"]
    urgent: bool = False
    note: str | None = None
    tags: list[str] = []
    receipts: list[File]


@pytest.mark.long
async def test_a_form_is_made_of_the_schema_and_sending_it_twice_starts_one_run(system, visitor):
    app = App()

    @app.skill(role="triage")
    async def take(ctx: StepContext, claim: Claim) -> str:
        return "taken"

    app.workflow("claim", owner="tests", input=Claim).step(take)
    await system.deploy(app)
    maker, client = await visitor("acme/maker"), await system.client("acme/maker")
    typed = {
        "field0": "two\r\nlines",
        "field1": "3",
        "field2": "12.50",
        "field2_currency": "eur",
        "field3": '"b"',
        "field6_0": "x",
        "key": "once",
    }

    async def send(**changes):
        return await maker.send_form(
            "/t/acme/start/claim", "/submit", {"field4": ("a.html", b"<b>")}, **typed | changes
        )

    refused = await send(field1="")
    assert "'Count' is empty" in words(refused) and soup(refused).textarea.text == "two\nlines"
    first, again = await send(), await send()
    [run] = await client.list_runs()
    assert first.url == again.url and first.url.path.endswith(run.run_id)
    request = (await client.get_run(run.run_id)).input
    assert [it["name"] for it in request.pop("receipts")] == ["a.html"]
    assert request == {
        "text": "two\nlines",
        "count": 3,
        "amount": {"amount": "12.50", "currency": "EUR"},
        "kind": "b",
        "tags": ["x"],
    }
    file = await maker.get(soup(first).find("a", string="a.html")["href"])
    assert (file.content, file.headers["content-type"]) == (b"<b>", "application/octet-stream")
    assert file.headers["content-disposition"].startswith("attachment")


@pytest.mark.long
async def test_an_operator_pauses_resumes_and_cancels_with_a_receipt(system, waiting, visitor):
    operator, page = await visitor("acme/operator"), f"/t/acme/runs/{waiting.run_id}"
    title = "amount: 5000, note: rent, by card [card ending 1111]"
    for action, heading in (
        ("pause", f"{title} Paused"),
        ("resume", f"{title} Waiting"),
        ("cancel", "The run is cancelled"),
    ):
        answer = await operator.send_form(page, "/act", action=action, reason="A drill.")
        assert soup(answer).h1.text == heading
    assert "No effect was applied" in words(answer)
    assert "Roll back" not in words(await operator.get(page)), "it applied nothing"


@pytest.mark.long
async def test_a_rollback_says_what_goes_back_and_its_run_then_says_so(system, visitor):
    app, limits = App(), []

    @app.skill(role="execute")
    async def plan(ctx: StepContext, new: int) -> dict:
        return {"old": 5, "new": new}

    async def undo(ctx: StepContext, change: dict, _: None) -> None:
        limits.append(change["old"])

    @app.effect(undo=undo)
    async def set_limit(ctx: StepContext, change: dict) -> None:
        limits.append(change["new"])

    flow = app.workflow("limit", owner="tests", input=int)
    flow.gate("check", subject=flow.step(plan), group="risk")
    flow.step(set_limit)
    await system.deploy(app)
    maker, checker, operator = (
        await system.client("acme/maker"),
        await visitor("acme/checker"),
        await visitor("acme/operator"),
    )
    run = await (await maker.submit("limit", 23)).wait()
    await vote(system, "acme/checker", await gate_of(system, run))
    await maker.result(run.run_id)

    page = f"/t/acme/runs/{run.run_id}"
    rollback = await operator.send_form(page, "/act", action="rollback", reason="A mistake.")
    task = soup(await checker.get("/t/acme/inbox")).select_one(".task")
    assert task.b.text == "Undo: 23"
    assert "It was set to 23 It goes back to 5" in words(await checker.get(task["href"]))
    await checker.send_form(task["href"], "/vote", choice="approve", reason="It was.")
    await maker.result(rollback.url.path.rpartition("/")[2])
    shown = words(await operator.get(page))
    assert (limits, "It has been rolled back" in shown, "Roll back" in shown) == ([23, 5], True, False)


async def test_a_change_to_the_controls_is_named_and_its_names_are_kept(system, waiting, visitor):
    admin, second = await system.client("acme/admin"), await visitor("acme/admin2")
    await admin.create_key("ann", ["operator"])
    change = await admin.set_rules(
        {"limits": {"people": {"acme/checker1": {"amount": 1, "currency": "USD"}}}}
    )
    titles = [it.text for it in soup(await second.get("/t/acme/inbox")).select(".what > b")]
    assert titles == ["Give ann a key, as operator", "Change the rules on approval limits"]
    page = soup(await second.get(f"/t/acme/gates/{change.gate_id}"))
    assert "acme/checker1 may approve: from no limit to 1.00 USD" in page.find(id="changes").text
    assert any("acme/checker1" in it.text for it in page.select("ins"))


@pytest.mark.long
async def test_an_unknown_outcome_is_resolved_by_two_operators(system, visitor):
    payments = Payments(lookup=False)

    async def lose_the_answer(_):
        raise ConnectionError

    payments.on_pay = lose_the_answer
    await system.deploy(payments.app)
    run, one, other = (
        await submit(system, "50"),
        await visitor("acme/operator"),
        await visitor("acme/operator2"),
    )
    step = soup(await one.get("/t/acme/operations")).find("a", string="Resolve")["href"]
    assert "Nobody knows whether" in words(await one.get(step))
    gate = await one.send_form(step, "/override", output='"paid"', reason="The bank has it.")
    assert "You may not approve" in words(gate)
    assert gate.url.path == soup(await other.get("/t/acme/inbox")).select_one(".task")["href"]
    await other.send_form(gate.url, "/vote", choice="approve", reason="So it has.")
    assert ((await settled(system, run)).stop_reason, len(payments.paid)) == ("approved", 1)


@pytest.mark.long
async def test_an_unknown_outcome_of_a_cancelled_run_stays_in_operations_until_it_is_settled(system, visitor):
    effects = TwoEffects(lookup=False)
    effects.before["notify"] = ConnectionError()
    await system.deploy(effects.app, without=["audit"])
    await (await system.client("acme/operator")).cancel((await ask(system)).run_id, reason="Given up.")
    one, other = await visitor("acme/operator"), await visitor("acme/operator2")
    step = soup(await one.get("/t/acme/operations")).find("a", string="Resolve")["href"]
    assert (await one.send_form(step, "/settle", outcome="", reason="r")).status_code == 400
    assert (
        await one.send_form(step, "/settle", outcome="applied", output="{", reason="r")
    ).status_code == 400

    gate = await one.send_form(step, "/settle", outcome="not_applied", reason="The mail log has nothing.")
    assert "Settle an effect of refund as not applied" in words(await other.get("/t/acme/inbox"))
    await other.send_form(gate.url, "/vote", choice="approve", reason="Nor could I find it.")
    assert "Unknown outcomes" not in words(await one.get("/t/acme/operations"))
    assert "It was not applied." in words(await one.get(step))


@pytest.mark.long
async def test_a_halt_needs_its_confirmation_and_keeps_its_scope(system, waiting, visitor):
    operator, client = await visitor("acme/operator"), await system.client("acme/operator")
    form = {"scope": "skill:pay", "reason": "A drill."}
    assert (await operator.send_form("/t/acme/operations/halt", "/halt", **form)).status_code == 400
    assert await client.list_halts() == []
    await operator.send_form("/t/acme/operations/halt", "/halt", confirmed="on", **form)
    assert [(it.workflow, it.skill) for it in await client.list_halts()] == [(None, "pay")]
    assert "Halted: the skill pay." in words(await operator.get("/t/acme/runs/none"))
    await operator.send_form("/t/acme/operations/halt", "/unhalt", reason="It is over.")
    assert await client.list_halts() == []


async def test_a_workflow_and_its_change_show_their_differences(system, visitor):
    for version in (2, 3):
        await system.publish(one_step(version=version))
    change = await (await system.client("acme/admin")).publish_workflow(one_step(version=4).workflows[0])
    second = await visitor("acme/admin2")
    for path, old in (("workflows/job", 2), (f"gates/{change.gate_id}", 3)):
        diff = soup(await second.get(f"/t/acme/{path}")).select_one(".diff")
        assert [it.text.split() for it in diff.select("del, ins")] == [
            ["-", "version:", str(old)],
            ["+", "version:", str(old + 1)],
        ]


@pytest.mark.long
async def test_lists_are_paged_with_nothing_missed(system, visitor):
    async def fail(ctx: StepContext, text: str) -> str:
        raise StepFailed("No.")

    await system.deploy(one_step(fail))
    runs = await (await system.client("acme/maker")).submit_many("job", ["x"] * 105)
    ids, auditor, client = (
        {it.run_id for it in runs},
        await visitor("acme/auditor"),
        await system.client("acme/auditor"),
    )

    async def have_died():
        return len(await client.list_dead_letters()) == len(ids)

    await until(have_died)
    for path, more in (
        ("runs", "Older runs"),
        ("operations", "More dead letters"),
        ("audit?event_type=step.dead", "More records"),
        ("audit?workflow=job&event_type=step.dead", "More records"),
    ):
        found, link = [], {"href": f"/t/acme/{path}"}
        while link:
            page = soup(await auditor.get(link["href"]))
            found += [it["href"].split("/")[-1][:25] for it in page.select("a.task, td a, #records a.id")]
            link = page.find("a", string=more)
        assert sorted(found) == sorted(ids), path
