"""The doctor, on a real deployment whose work has been stopped in each way."""

import asyncio
import json
import os

import pytest

from foureyes import StepFailed
from tests.cli.doctoring import doctor_of
from tests.cli.shell import run
from tests.support.payments import one_step
from tests.support.stored import alter_lines
from tests.support.system import until

pytestmark = pytest.mark.slow


async def deployed(system, app=None, *, without=()):
    await system.deploy(app or one_step(), without=without)
    await listed(system, 2 - len(without))


async def listed(system, count):
    operator = await system.client("acme/operator")

    async def are_listed():
        return sum(bool(it.skills or it.agent_types) for it in await operator.list_workers()) == count

    await until(are_listed)


async def submit(system):
    return await (await system.client("acme/maker")).submit("job", "hello")


async def command(system, line):
    settings = {"FOUREYES_ADDRESS": system.host.address, "FOUREYES_TOKEN": await system.token("acme/auditor")}
    done = await asyncio.to_thread(run, line, env=os.environ | settings)
    assert done.stderr == ""
    assert settings["FOUREYES_TOKEN"] not in done.stdout
    return done


async def test_the_command_exits_1_only_while_something_is_broken(system):
    await deployed(system)
    await (await submit(system)).result()
    sound = await command(system, "doctor --json")
    assert (sound.returncode, json.loads(sound.stdout)["broken"]) == (0, False)
    passed = [it["check"] for it in json.loads(sound.stdout)["findings"] if it["status"] == "ok"]
    assert passed == ["settings", "host", "key", "halts", "workflows", "workers", "dead-letters", "sealing"]

    await (await system.client("acme/operator")).halt(reason="A drill.", workflow="job")
    halted = await command(system, "doctor")
    assert halted.returncode == 1
    assert "broken   halts acme: acme/operator halted the workflow job" in halted.stdout
    assert "`foureyes unhalt --workflow job --tenant acme --reason R`" in halted.stdout


@pytest.mark.parametrize(
    ("who", "unseen"),
    [
        ("acme/operator", []),
        ("acme/maker", ["workers", "dead-letters", "sealing", "copies", "archives"]),
        (
            "worker/triage",
            ["halts", "workflows", "signatures", "workers", "dead-letters", "sealing", "copies", "archives"],
        ),
    ],
)
async def test_it_says_what_a_key_may_not_see_and_leaves_no_record(system, who, unseen):
    await deployed(system)
    await system.token(who)
    before = await system.sql("SELECT count(*) FROM records")
    report = await doctor_of(system, who, tenants=["acme"])
    assert [it.check for it in report if "role auditor or operator may" in it.cause] == unseen
    assert report.said("broken") == []
    assert await system.sql("SELECT count(*) FROM records") == before


async def test_every_tenant_of_the_key_is_checked_and_no_other(system):
    await deployed(system)
    await (await system.client("globex/operator")).halt(reason="A drill.")
    token = await system.new_key("ops/both", ["operator"], ["acme", "globex"])
    (await doctor_of(system, token=token)).assert_only("broken", "halts globex: .*the whole tenant")
    (await doctor_of(system, tenants=["globex"])).assert_only("broken", "does not have this tenant")


async def test_no_published_workflow_is_a_warning(system):
    (await doctor_of(system)).assert_only("warning", "None is published.*workflows publish")


async def test_a_role_with_no_worker_is_named_with_what_waits(system):
    await deployed(system, without=["triage"])
    await submit(system)
    (await doctor_of(system)).assert_only("broken", "role triage is connected.*triage/acme: 1.*--role triage")


async def test_a_published_version_that_no_worker_has_is_named(system):
    await deployed(system)
    await system.publish(one_step(version=2))
    report = await doctor_of(system)
    report.assert_only("broken", "serves triage/work@2, which the workflow job needs.*have triage/work@1")


async def test_a_run_that_is_left_on_an_old_version_is_named(system):
    await system.publish(one_step())
    stranded = await submit(system)
    await deployed(system, one_step(version=2))
    (await doctor_of(system)).assert_only("broken", f"serves triage/work@1, which the run {stranded.run_id}")


async def test_work_that_waits_behind_busy_workers_is_a_warning(system):
    started = asyncio.Event()

    async def stall(ctx, text: str) -> str:
        started.set()
        return await asyncio.Future()

    await deployed(system, app := one_step(stall), without=["triage"])
    await system.add_worker(app, "triage", concurrency=1)
    await listed(system, 2)
    await submit(system)
    await started.wait()
    await submit(system)
    await system.sql("UPDATE deliveries SET due_at = due_at - interval '1 hour' WHERE state = 'ready'")
    (await doctor_of(system)).assert_only("warning", "has waited since.*1 running.*Add workers")


async def test_dead_letters_are_counted_and_their_errors_left_out(system):
    async def fail(ctx, text: str) -> str:
        raise StepFailed("Account 12345 is closed.")

    await deployed(system, one_step(fail))
    await (await submit(system)).wait()
    report = await doctor_of(system)
    report.assert_only("broken", "triage/acme has 1 dead letter.*redrive")
    assert "is closed" not in str(report)


async def test_a_missing_audit_agent_is_broken(system):
    await deployed(system, without=["audit"])
    (await doctor_of(system)).assert_only("broken", "No audit agent.* 0 of .*--role audit")


async def test_an_audit_agent_that_is_connected_and_does_not_seal_is_broken(system):
    await deployed(system)
    (system.witness / "witness.key").write_bytes(b"damaged")
    await (await submit(system)).result()
    await system.log()
    (await doctor_of(system, seconds=4)).assert_only("broken", "is behind, and did not move", "sealing")


async def test_an_alarm_is_broken(system):
    await system.deploy(app := one_step(), without=["audit"])
    finished = await (await submit(system)).result()
    await system.log()
    await alter_lines(system, finished.run_id, lambda _: {1: b"junk"})
    await system.add_worker(app, "audit")
    operator = await system.client("acme/operator")

    async def is_raised():
        return (await operator.get_log()).alarm

    await until(is_raised)
    (await doctor_of(system)).assert_only("broken", "refuses to seal the log.*tampering", "sealing")
