"""Erasure leaves no business data, and every proof."""

from datetime import date

import pytest
from pydantic import BaseModel

from foureyes import App, Conflict, File, NotFound, StepContext
from foureyes.workflow.rules import Rules
from tests.support.bundles import member
from tests.support.payments import gate_of, settled, vote
from tests.support.stored import decompress_payloads
from tests.support.system import until


class Letter(BaseModel):
    customers: list[str]
    scan: File | None = None


def letters():
    app = App()

    async def recall(ctx: StepContext, letter: Letter, receipt: str) -> str:
        return f"Recalled: {receipt}"

    @app.effect(undo=recall)
    async def send(ctx: StepContext, letter: Letter) -> str:
        return f"Sent to {letter.customers}"

    flow = app.workflow("letter", owner="tests", input=Letter, references={"customer": "request.customers"})
    flow.gate("check", subject=flow.request, group="risk")
    flow.step(send)
    return app


@pytest.fixture
async def admin(desk):
    await desk.system.publish(app := letters())
    await desk.system.add_worker(app, "apply")
    await desk.system.set_rules({"retention_days": 0})
    return await desk.system.client("acme/admin")


async def approved(system, run):
    await vote(
        system, "acme/checker", await gate_of(system, await settled(system, run)), reason="I know Zebedee."
    )
    await until(lambda: system.events(run.run_id, "run.summarized"))
    return await settled(system, run)


async def letter(system, *customers, scan=None):
    maker = await system.client("acme/maker")
    return await approved(
        system, await (await maker.submit("letter", {"customers": customers, "scan": scan})).wait()
    )


async def agree(system, change):
    await (await system.client("acme/admin2")).second(change, reason="Agreed.")


@pytest.mark.long
async def test_erasing_a_subject_removes_its_payloads_and_files_and_the_log_still_verifies(
    desk, admin, tmp_path_factory
):
    system, maker = desk.system, await desk.system.client("acme/maker")
    scans = []
    for text in ("Zebedee's own", "a common leaflet"):
        (path := tmp_path_factory.mktemp("scans") / "scan.txt").write_text(text)
        scans.append(await maker.upload(path))
    runs = [await letter(system, "Zebedee", scan=it) for it in scans]
    await approved(system, await (await system.client("acme/operator")).roll_back(runs[0].run_id, reason="r"))
    other = await letter(system, "Other", scan=scans[1])
    earlier = member(await desk.export(), "checkpoint").decode()

    await agree(system, await admin.erase(reference="customer = ZEBEDEE", reason="Asked for."))
    await decompress_payloads(system)
    holding = await system.sql(
        "SELECT DISTINCT chain FROM payloads WHERE position('zebedee' IN lower(encode(body, 'escape'))) > 0"
    )
    assert [row["chain"] for row in holding] == [other.run_id]  # in its checker's reason
    assert [row["data"] for row in await system.sql("SELECT data FROM file_parts")] == [b"a common leaflet"]
    assert await maker.list_runs(reference="customer=zebedee") == []
    erased = await maker.get_run(runs[0].run_id)
    assert (erased.is_erased, erased.input, erased.stop_reason) == (True, None, "completed")

    verdict = desk.verify(await desk.export(), since=earlier)
    assert (verdict.failures, list(+verdict.hidden)) == ([], ["erased"])
    assert not verdict.is_fully_checked
    assert desk.verify(await desk.export(run_id=erased.run_id)).ok
    assert "that is erased" in (await desk.auditor.replay(erased.run_id)).difference
    [done] = [it async for it in desk.auditor.search(event_type="erasure.done")]
    assert (done.principal, done.data["seconded_by"], len(done.data["runs"])) == (
        "acme/admin",
        ["acme/admin2"],
        3,
    )
    with pytest.raises(NotFound):
        await admin.erase(reference="customer=zebedee", reason="Again.")


async def test_retention_and_an_unfinished_run_refuse_an_erasure_with_the_reason(desk, admin):
    system = desk.system
    await system.set_rules({"retention_days": 30})
    run = await letter(system, "Zebedee")
    with pytest.raises(Conflict, match=f"{run.run_id} must be kept for 30 days, until 20"):
        await admin.erase(reference="customer=zebedee", reason="Asked for.")
    await system.host.skip(days=30)
    change = await admin.erase(reference="customer=zebedee", reason="Asked for.")

    await (await system.client("acme/maker")).submit(
        "letter", {"customers": []}, references=["customer=Zebedee"]
    )
    with pytest.raises(Conflict, match="has yet to finish"):
        await agree(system, change)
    assert (await desk.auditor.get_run(run.run_id)).input["customers"] == ["Zebedee"]
    await desk.auditor.get_log()  # a search finds a record only once it has its place in the log
    refusals = [it async for it in desk.auditor.search(event_type="erasure.refused")]
    assert [(it.principal, it.data["runs"][0], len(it.data["runs"])) for it in refusals] == [
        ("acme/admin", run.run_id, 1),
        ("acme/admin", run.run_id, 2),
    ]


@pytest.mark.long
@pytest.mark.parametrize("held", ["the subject", "another subject of the run", "the run", "the tenant"])
async def test_a_legal_hold_refuses_an_erasure_until_two_administrators_release_it(desk, admin, held):
    run = await letter(desk.system, "Zebedee", "Yolanda")
    about = {
        "the subject": {"reference": "customer=zebedee"},
        "another subject of the run": {"reference": "customer=yolanda"},
        "the run": {"run_id": run.run_id},
    }
    hold = await desk.auditor.place_hold(reason="A dispute.", **about.get(held, {}))
    assert not hold.matches_no_run
    release = await admin.release_hold(hold.hold_id, reason="It is settled.")
    with pytest.raises(Conflict, match=f"under the legal hold {hold.hold_id}, which acme/auditor placed"):
        await admin.erase(reference="customer=zebedee", reason="Asked for.")
    await agree(desk.system, release)
    await agree(desk.system, await admin.erase(run_id=run.run_id, reason="Asked for."))
    assert ((await desk.auditor.get_run(run.run_id)).is_erased, await admin.list_holds()) == (True, [])


async def test_a_hold_is_masked_like_any_other_answer(desk, admin):
    await admin.place_hold(reference="mail=zebedee@example.com", reason="Card 4111 1111 1111 1111.")
    [hold] = await admin.list_holds()
    assert hold.matches_no_run
    assert "zebedee" not in hold.reference
    assert hold.reason == "Card [card ending 1111]."


async def test_an_erasures_approval_can_be_repeated_and_a_late_one_is_told_that_it_is_late(desk, admin):
    system, run = desk.system, await letter(desk.system, "Zebedee")
    change = await admin.erase(run_id=run.run_id, reason="Asked for.")
    await agree(system, change)
    await agree(system, change)
    with pytest.raises(Conflict, match="closed"):
        await (await system.client("acme/admin3")).second(change, reason="Agreed too.")

    assert len(await system.events(change.run_id, "vote.cast")) == 1
    own = await admin.get_run(change.run_id)
    assert (own.input, own.is_erased, own.is_altered) == (None, True, False)
    assert desk.verify(await desk.export()).failures == []


async def test_whatever_needs_an_erased_runs_data_says_that_it_was_erased(desk, admin):
    system, maker = desk.system, await desk.system.client("acme/maker")
    run = await (await maker.submit("letter", {"customers": ["Zebedee"]}, key="once")).wait()
    gate = await gate_of(system, run)
    await approved(system, run)
    await agree(system, await admin.erase(run_id=run.run_id, reason="Asked for."))

    assert (await vote(system, "acme/checker", gate)).stop_reason == "completed"
    with pytest.raises(Conflict, match="has been erased"):
        await (await system.client("acme/operator")).roll_back(run.run_id, reason="Too late.")
    with pytest.raises(Conflict, match=f"{run.run_id}, whose request has been erased"):
        await maker.submit("letter", {"customers": ["Zebedee"]}, key="once")
    erased, [seen] = await maker.result(run.run_id), (await maker.get_step(gate.gate_id)).inputs
    assert (erased.is_erased, erased.is_altered, seen.value, seen.is_altered) == (True, False, None, False)
    assert (await maker.explain(run.run_id, brief=True))[0].text.endswith("(erased)")


def test_the_default_retention_covers_any_six_months():
    starts = [date(year, month, 1) for year in (2027, 2028) for month in range(1, 13)]
    longest = max((later - start).days for start, later in zip(starts, starts[6:], strict=False))
    assert Rules().retention_days == longest == 184
