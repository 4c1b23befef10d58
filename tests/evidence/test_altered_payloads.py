"""A payload that was changed in the database is never shown as genuine, to any reader."""

import asyncio
import json
import os
import re

import pytest

from foureyes import Conflict, FoureyesError, StepContext, StepFailed
from tests.cli.shell import run as command
from tests.runtime.agents import ECHO, Say, connect, serve
from tests.support.console import Visitor, serving, words
from tests.support.payments import gate_of, one_step, submit, vote
from tests.support.stored import decompress_payloads
from tests.support.system import until

EDITS = {
    "another value": "body = convert_to(replace(convert_from(body, 'UTF8'), 'rent', 'FORGED'), 'UTF8')",
    "not JSON": "body = 'FORGED \\377'::bytea",
    "masked": """body = '{"note": "FORGED, by card 4111 1111 1111 1111"}'::bytea""",
    "emptied": "body = ''",
    "the same hash": "salt = salt || substring(body FOR 1), body = substring(body FROM 2)",
    "no salt": "salt = '', body = '\"FORGED\"'",
}


async def alter(system, run_id, edit=EDITS["another value"], holding="rent"):
    """Gives the starts of the payloads' digests."""
    await decompress_payloads(system)
    rows = await system.sql(
        f"UPDATE payloads SET {edit} WHERE chain = $1 AND position($2::bytea IN body) > 0 RETURNING prefix",
        *(run_id, holding.encode()),
    )
    assert rows
    return {row["prefix"] for row in rows}


@pytest.mark.long
async def test_every_way_to_read_records_withholds_an_altered_payload_and_marks_it(unaudited):
    system, auditor = unaudited.system, unaudited.auditor
    for name, edit in EDITS.items():
        run = await unaudited.pay("5")
        altered = await alter(system, run.run_id, edit)
        readings = [
            await system.records(run.run_id),
            [it async for it in auditor.story(run.run_id)],
            [it for it in await system.log(payloads=True) if it.run_id == run.run_id],
            (await auditor.get_step(f"{run.run_id}.plan.1")).records,
        ]
        for records in readings:
            marked = [it for it in records if it.is_altered]
            assert (
                marked == [it for it in records if str(it.fields["payload_digest"])[:20] in altered] != []
            ), name
            assert {it.payload for it in marked} == {None}, name
        for brief in (False, True):
            told = " ".join(it.text for it in await auditor.explain(run.run_id, brief=brief))
            assert ("(altered" in told, "FORGED" in told) == (True, False), name
        assert "is altered" in (await auditor.replay(run.run_id)).difference, name


async def test_masking_does_not_hide_an_alteration_from_the_verifier_or_the_summary(unaudited):
    system, run = unaudited.system, await unaudited.pay("5")
    await alter(system, run.run_id, EDITS["masked"])
    await system.add_worker(None, "audit")
    [summary] = await until(lambda: system.events(run.run_id, "run.summarized"))
    assert "does not match its digest" in summary.data["fault"]
    assert b"FORGED" not in summary.body
    failures = unaudited.verify(await unaudited.export()).failures
    assert any("does not match its digest" in it.text for it in failures)


@pytest.mark.parametrize("edit", [EDITS["another value"], EDITS["the same hash"], "prefix = prefix || '-'"])
async def test_a_runs_altered_or_removed_values_are_withheld_and_not_taken_for_erased(system, edit):
    await system.deploy(one_step(), without=["audit"])
    maker = await system.client("acme/maker")
    run = await (await maker.submit("job", "rent", key="once")).result()
    assert (run.output, run.is_altered) == ("rent", False)
    await alter(system, run.run_id, edit)

    for shown in (await maker.get_run(run.run_id), await maker.result(run.run_id)):
        assert (shown.input, shown.output, shown.is_altered, shown.is_erased) == (None, None, True, False)
    [seen] = (await maker.get_step(f"{run.run_id}.work.1")).inputs
    assert (seen.value, seen.is_altered) == (None, True)
    assert "(erased" not in (await maker.explain(run.run_id, brief=True))[0].text
    with pytest.raises(Conflict, match="altered"):
        await maker.submit("job", "FORGED", key="once")


async def test_a_dead_letters_altered_error_is_not_quoted(system):
    async def work(ctx: StepContext, text: str) -> str:
        raise StepFailed("No rent.")

    await system.deploy(one_step(work), without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    await alter(system, run.run_id)
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert ("altered" in dead.error, "FORGED" in dead.error) == (True, False)


async def test_a_checker_is_told_what_was_altered_and_is_not_invited_to_approve(unaudited, page):
    system = unaudited.system
    gate = await gate_of(system, run := await submit(system))
    await vote(system, "acme/checker1", gate, reason="The rent is due.")
    assert not gate.is_altered
    assert "in the database" not in await page(f"gates/{gate.gate_id}")
    await alter(system, run.run_id)

    assert (await gate_of(system, run)).is_altered
    shown = await page(f"gates/{gate.gate_id}")
    for told in (
        "The request or the plan has",
        "The reason has",
        "its reasoning, has",
        "You may not approve",
    ):
        assert told in shown
    assert "Its request or its result has been altered" in await page(f"runs/{run.run_id}")
    assert "This input, or a part of it, has been altered" in await page(f"steps/{run.run_id}.plan.1")


async def test_a_call_that_is_repeated_does_not_get_an_altered_reply(system, monkeypatch):
    await serve(await connect(system))
    caller = await connect(system)
    monkeypatch.setattr("foureyes_workers.sending.new_id", lambda: "once")  # as when a call is sent again
    assert await caller.send_message(Say("rent"), ECHO) == Say("rent")
    await alter(system, "messages/acme")
    with pytest.raises(FoureyesError, match="altered"):
        await caller.send_message(Say("rent"), ECHO)


async def test_an_altered_hold_is_not_quoted_and_still_listed(unaudited):
    hold = await unaudited.auditor.place_hold(reference="customer=ann", reason="rent")
    await alter(unaudited.system, "controls/acme", holding="customer=ann")
    [listed] = await unaudited.auditor.list_holds()
    assert (listed.hold_id, listed.reference, "altered" in listed.reason) == (hold.hold_id, None, True)


async def test_an_altered_definition_is_not_given_out(unaudited):
    admin, run = await unaudited.system.client("acme/admin"), await unaudited.pay("5")
    await unaudited.system.sql("UPDATE definitions SET body = body || ' '::bytea")
    for read in (admin.get_workflow, admin.list_versions):
        with pytest.raises(FoureyesError, match="altered"):
            await read("pay")
    with pytest.raises(FoureyesError, match="altered"):
        await unaudited.auditor.get_definition(run.run_id)


@pytest.fixture
async def page(system, tmp_path):
    """Gives the words of a page, as an auditor who is also a checker sees it."""
    token = await system.new_key("acme/reader", ["auditor", "checker"], groups=["risk"])
    async with serving(system.host.address, tmp_path) as url, Visitor(url) as visitor:
        await visitor.post("/sign-in", data={"key": token})

        async def read(path):
            shown = await visitor.get(f"/t/acme/{path}")
            assert shown.status_code == 200
            assert "FORGED" not in shown.text
            return words(shown)

        yield read


@pytest.mark.long
async def test_the_console_tells_an_altered_payload_from_a_missing_one(unaudited, page):
    system, run = unaudited.system, await unaudited.pay("5")
    pages = [f"runs/{run.run_id}/records", f"steps/{run.run_id}.plan.1"]
    for path in pages:
        assert "in the database" not in await page(path)
    await alter(system, run.run_id)
    for path in pages:
        assert "has been altered in the database" in await page(path)
    await system.sql("DELETE FROM payloads WHERE chain = $1", run.run_id)
    for path in pages:
        assert "missing from the database, and no erasure" in await page(path)


@pytest.mark.slow
async def test_the_commands_say_that_a_payload_was_altered(unaudited):
    system, run = unaudited.system, await unaudited.pay("5")
    await alter(system, run.run_id)
    await system.log()
    who = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/auditor")}

    async def output(line):
        done = await asyncio.to_thread(command, line, env=os.environ | who)
        assert "FORGED" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    for line in ("audit show", "files list", "runs show"):
        assert re.search("altered (or removed )?in the database", await output(f"{line} {run.run_id}"))
    for line in (f"audit show {run.run_id}", "audit tail"):
        documents = [json.loads(it) for it in (await output(f"{line} --json")).splitlines()]
        [first] = [it for it in documents if it["event_type"] == "run.submitted"]
        assert (first["is_altered"], "payload" in first) == (True, False)
