import logging
from typing import Annotated

import orjson
import pytest
from pydantic import BaseModel, ConfigDict

from foureyes import App, InvalidInput, Refused, Sensitive, StepContext
from foureyes.records import EventType, payload_digest
from foureyes_host.audit.access_log import RecordRead
from tests.support.payments import QUICK, gate_of, one_step, settled, submit, vote
from tests.support.scripted_model import ScriptedModel, says

CARD, EMAIL, NAME = "4111 1111 1111 1111", "holder@example.com", "Zzyzx"
NOTE, SHOWN = f"card {CARD} of {EMAIL}", "card [card ending 1111] of [e-mail]"


def leaks(*things):
    return [it for it in (CARD, EMAIL, NAME) if it in repr(things)]


async def unmasking(system):
    token = await system.new_key("acme/officer", ["auditor", "unmask"])
    return await system.client(token=token, unmask=True), await system.client(token=token)


async def reads(system, event_type="data.unmasked"):
    return [it for it in await system.log() if it.event_type == event_type]


class Customer(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: Annotated[str, Sensitive]
    note: str = ""
    born: str = ""


def onboarding():
    """Its first step fails, quoting all that it was given, if there is a note."""
    app = App()

    @app.tool
    async def search(ctx: StepContext, query: str) -> str:
        return f"found {query}"

    @app.skill(role="triage", tools=[search])
    async def screen(ctx: StepContext, customer: Customer) -> Customer:
        await ctx.call(search, query=customer.name)
        if customer.note:
            await ctx.note(EventType.TOOL_REFUSED, {"tool": customer.note}, {})
            raise ValueError(f"cannot screen {customer}")
        return customer

    async def close(ctx: StepContext, customer: Customer, result: str) -> str:
        return "closed"

    @app.effect(undo=close)
    async def enrol(ctx: StepContext, customer: Customer) -> str:
        return "enrolled"

    flow = app.workflow("onboard", owner="tests", input=Customer, sensitive=["born"])
    flow.gate("check", subject=flow.step(screen, retry=QUICK), group="risk")
    flow.step(enrol)
    return app


@pytest.mark.long
async def test_no_way_of_reading_a_run_shows_personal_data_unasked(system, desk):
    run = await submit(system, note=NOTE)
    gate = await gate_of(system, run)
    assert (gate.is_masked, gate.subject["note"], gate.request["note"]) == (True, SHOWN, SHOWN)
    run = await desk.pay(note=NOTE)
    assert (run.stop_reason, desk.payments.paid[0][1].note) == ("approved", NOTE)
    _, officer = await unmasking(system)
    read = await officer.get_run(run.run_id)
    assert (read.is_masked, read.input) == (True, {"amount": "5000", "note": SHOWN})
    rejected = await submit(system, "99999", note=NOTE)
    assert rejected.is_masked
    operator = await system.client("acme/operator")
    await operator.halt(reason=NOTE)
    assert [it.reason for it in await operator.list_halts()] == [SHOWN]
    records = [*await system.records(run.run_id), *[it async for it in officer.story(run.run_id)]]
    records += await system.log(payloads=True)
    assert not leaks(rejected, records)
    for it in records:
        if it.is_masked:
            assert not it.salt
        elif it.body:
            assert payload_digest(it.salt, it.body) == it.fields["payload_digest"]
    assert await reads(system) == []


async def test_each_read_that_reveals_something_is_recorded_first(system, unaudited, monkeypatch):
    run, plain = await submit(system, note=NOTE), await submit(system)
    officer, _ = await unmasking(system)
    assert (await officer.get_run(plain.run_id)).input["note"] == "rent"
    read = await officer.get_run(run.run_id)
    assert (read.is_masked, read.input["note"]) == (False, NOTE)
    assert [it.subject["note"] for it in await officer.list_gates()] == [NOTE, "rent"]
    assert [
        (it.principal, it.fields["chain"], it.data["call"], it.data["runs"]) for it in await reads(system)
    ] == [("acme/officer", "access/acme", call, [run.run_id]) for call in ("GetRun", "ListGates")]

    async def fail(self, batch):
        raise InvalidInput("It cannot be recorded.")

    monkeypatch.setattr(RecordRead, "apply", fail)
    with pytest.raises(InvalidInput, match="cannot be recorded"):
        await officer.get_run(run.run_id)


async def test_the_right_needs_its_role_and_a_second_administrator(system):
    with pytest.raises(Refused, match="Someone with the role unmask may"):
        await (await system.client("acme/auditor", unmask=True)).list_runs()
    assert [(it.principal, it.data["call"]) for it in await reads(system, "call.refused")] == [
        ("acme/auditor", "ListRuns")
    ]
    admin = await system.client("acme/admin")
    with pytest.raises(InvalidInput, match="goes with"):
        await admin.create_key("bot", ["worker:triage", "unmask"])
    assert (await admin.create_key("program", ["runtime", "unmask"])).change
    key = await admin.create_key(EMAIL, ["auditor", "unmask"])
    [gate] = await (await system.client("acme/admin2")).list_gates(key.change.run_id)
    assert (gate.is_masked, gate.subject["principal"]) == (False, EMAIL)


async def test_only_an_unmasked_export_can_be_checked_in_full(system, desk):
    await desk.pay(note=NOTE)
    masked = desk.verify(await desk.export())
    assert masked.ok and masked.hidden["masked"] and masked.unchecked
    desk.auditor, _ = await unmasking(system)
    whole = desk.verify(await desk.export())
    assert (whole.ok, whole.unchecked, sum(whole.hidden.values())) == (True, [], 0)
    assert await reads(system)


async def test_failures_overrides_and_rollbacks_leak_nothing(system, caplog):
    caplog.set_level(logging.DEBUG, "foureyes")
    await system.deploy(onboarding())
    maker, operator = await system.client("acme/maker"), await system.client("acme/operator")
    with pytest.raises(InvalidInput, match="The input is not valid") as refusal:
        await maker.submit("onboard", {"name": NAME, EMAIL: CARD})
    run = await (await maker.submit("onboard", {"name": NAME, "born": NAME, "note": NOTE})).wait()
    assert (await maker.get_run(run.run_id)).input == {"name": "[masked]", "born": "[masked]", "note": SHOWN}
    [dead] = await operator.list_dead_letters()
    assert dead.error == "ValueError: [masked]"

    change = await operator.override(dead.id, {"name": NAME, "born": NAME}, reason=NOTE)
    gates = await operator.list_gates(change.run_id)
    await (await system.client("acme/operator2")).second(change, reason=NOTE)
    await vote(system, "acme/checker1", await gate_of(system, await settled(system, run)), reason=NOTE)
    run = await maker.result(run.run_id)
    gates.append(await gate_of(system, await operator.roll_back(run.run_id, reason=NOTE)))
    assert [it.is_masked for it in gates] == [True, True]

    assert "ValueError" in caplog.text
    assert not leaks(str(refusal.value), run, gates, await system.log(payloads=True), caplog.text)
    officer, _ = await unmasking(system)
    assert len(leaks([it async for it in officer.records(run.run_id)])) == 3


async def test_a_plan_and_its_run_mask_what_their_skills_mark(system, monkeypatch):
    await system.deploy(onboarding())
    maker = await system.client("acme/maker")
    with ScriptedModel() as model:
        for name, value in model.environment("plan").items():
            monkeypatch.setenv(name, value)
        await system.add_worker(None, "plan")
        node = {"name": "screen", "kind": "step", "skill": "screen", "after": [], "sees": ["request"]}
        model.script(says({"reason": "It does the job.", "nodes": [node]}))
        planning = await (await maker.plan("Screen them.", input={"name": NAME})).wait()
    await vote(system, "acme/checker1", await gate_of(system, planning))
    run = await maker.result((await maker.result(planning.run_id)).output["run_id"])
    assert (run.stop_reason, run.output["name"]) == ("completed", "[masked]")
    assert not leaks(await system.log(payloads=True))


async def test_a_mark_on_a_whole_output_masks_every_payload(system):
    async def greet(ctx: StepContext, text: str) -> Annotated[str, Sensitive]:
        return f"Dear {text}"

    await system.deploy(one_step(greet))
    run = await (await (await system.client("acme/maker")).submit("job", NAME)).result()
    assert run.output == "[masked]"
    assert not leaks(await system.log(payloads=True))


async def test_a_download_is_recorded_without_naming_the_file_in_the_line(system, tmp_path):
    app = App()

    @app.skill(role="triage")
    async def keep(ctx: StepContext, request: dict) -> str:
        return "kept"

    app.workflow("job", owner="tests", input=dict).step(keep)
    await system.publish(app)
    maker = await system.client("acme/maker")
    (tmp_path / "in").write_text(NOTE)
    file = await maker.upload(tmp_path / "in")
    await maker.submit("job", {"file": file})
    await maker.download(file, tmp_path / "out")
    [read] = [it for it in await system.log(payloads=True) if it.event_type == "file.read"]
    assert (read.principal, orjson.loads(read.body)) == ("acme/maker", {"sha256": file.file_sha256})
    assert file.file_sha256.encode() not in read.line
