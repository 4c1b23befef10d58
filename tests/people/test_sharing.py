"""A tenant that is added later shares the workers that are running."""

import asyncio
from datetime import timedelta

import pytest

from foureyes import Conflict, InvalidInput, NotFound, Refused, StepContext
from foureyes_protos import workers_pb2
from tests.evidence.test_controls import drop, edit
from tests.people.tenants import WHY, admins_of, controls, exported, failures, found, offer, share
from tests.support.bundles import forged
from tests.support.payments import one_step, submit

WORKERS = [f"worker/{it}" for it in ("apply", "approve", "audit", "execute", "triage")]
ALL = ("acme", "globex", "initech")


async def pays(system, tenant):
    return (await submit(system, "50", by=f"{tenant}/maker")).stop_reason == "approved"


async def tenants_of(system, token):
    return (await (await system.client(token=token)).whoami()).tenants


@pytest.mark.slow
async def test_a_new_tenant_is_served_once_each_has_agreed_and_each_log_has_its_own_consent(
    system, payments, tmp_path
):
    one, other = await found(system, "initech", payments.app)
    early = await (await system.client("initech/maker")).submit("pay", {"amount": "50"})
    for tenant, awaited in [("acme", ("globex",)), ("globex", ())]:
        assert await one.list_worker_keys() == []
        with pytest.raises(NotFound, match="No worker is on offer"):
            await one.join_workers(**WHY)
        await offer(system, "initech", [tenant])
        listed = await (await system.client("globex/auditor")).list_worker_keys()
        assert [(it.principal, it.offers) for it in listed] == [(it, {"initech": awaited}) for it in WORKERS]
    change = await one.join_workers(**WHY)
    [gate] = await other.list_proposals()
    assert gate.subject["remarks"]["never_rotated"] == WORKERS
    assert await tenants_of(system, await system.token("worker/triage")) == ("acme", "globex")
    await other.second(change, **WHY)

    assert (await early.result()).stop_reason == "approved"
    assert all([await pays(system, it) for it in ALL])
    assert {(it.tenants, len(it.offers)) for it in await one.list_worker_keys()} == {(ALL, 0)}
    for tenant in ALL:
        told = [
            (it.event_type, it.principal, it.data.get("seconded_by"))
            for it in await controls(system, tenant, "sharing.")
        ]
        consent = f"{tenant}/admin", [f"{tenant}/admin2"]
        own = [("sharing.offered", *consent), ("sharing.joined", "foureyes", None)]
        assert told == ([("sharing.joined", *consent)] if tenant == "initech" else own)
        assert failures(system, await exported(system, tenant, tmp_path)) == []

    for tenant, forgery, text in [
        ("acme", drop("sharing.offered"), "had not offered"),
        ("acme", edit("sharing.offered", data={"seconded_by": []}), "alone"),
        ("initech", edit("sharing.joined", data={"seconded_by": []}), "alone"),
    ]:
        path = forged(tmp_path / f"{tenant}.zip", system.witness, forgery)
        assert [text in it.text for it in failures(system, path)] == [True]


async def test_no_administrator_gains_anything_in_another_tenant(system, admin):
    first = await system.client(token=await system.new_key("worker/own", ["worker:triage"]))
    old, worker = await first.whoami(), await first.rotate_key()
    newcomer, second = await found(system, "initech")
    offered = await admin.offer_workers("initech", **WHY)
    with pytest.raises(Refused, match="no access"):
        await newcomer.second(offered, **WHY)
    with pytest.raises(Refused, match="requester"):
        await admin.second(offered, **WHY)
    await (await system.client("acme/admin2")).second(offered, **WHY)
    joined = await newcomer.join_workers(**WHY)
    with pytest.raises(Refused, match="no access"):
        await admin.second(joined, **WHY)
    await second.second(joined, **WHY)

    for who in (admin, newcomer):
        with pytest.raises(NotFound):
            await who.revoke_key(worker.key_id)
    with pytest.raises(Refused, match="rotated into one that also serves"):
        await admin.revoke_key(old.key_id)
    await found(system, "hooli")
    await offer(system, "hooli", ["initech"])
    with pytest.raises(NotFound, match="No worker is on offer"):
        await (await system.client("hooli/admin")).join_workers(**WHY)
    assert await admin.leave_workers(**WHY) == ["worker/own"]
    await admin.revoke_key(old.key_id)
    assert await tenants_of(system, worker.token) == ("initech",)


@pytest.mark.slow
@pytest.mark.parametrize("leaver", ["acme", "initech"])
async def test_one_administrator_ends_it_for_their_own_tenant_and_no_other(system, leaver):
    started, cancelled, go_on = asyncio.Queue(), asyncio.Queue(), asyncio.Event()

    async def work(ctx: StepContext, text: str) -> str:
        started.put_nowait(ctx.tenant)
        try:
            await go_on.wait()
        except asyncio.CancelledError:
            cancelled.put_nowait(ctx.tenant)
            raise
        return text

    await system.publish(app := one_step(work))
    elsewhere = await system.add_host()
    await system.add_worker(app, "triage", host=elsewhere)
    await found(system, "initech", app)
    under_way = await (await system.client("globex/maker")).submit("job", "x")
    await started.get()
    await share(system, "initech")
    for tenant in ("initech", "acme"):
        await (await system.client(f"{tenant}/maker")).submit("job", "x")
        assert await started.get() == tenant

    admin, operator = await system.client(f"{leaver}/admin"), await system.client(f"{leaver}/operator")
    assert [await admin.leave_workers(**WHY) for _ in range(2)] == [["worker/triage"], []]
    assert await cancelled.get() == leaver
    unserved = await (await system.client(f"{leaver}/maker")).submit("job", "x")
    go_on.set()
    assert (await under_way.result()).stop_reason == "completed"
    for tenant in set(ALL) - {leaver}:
        run = await (await system.client(f"{tenant}/maker")).submit("job", "x")
        assert (await run.result()).stop_reason == "completed"
        assert await controls(system, tenant, "key.revoked", "sharing.left") == []
    assert [it.attempts for it in (await operator.get_run(unserved.run_id)).steps] == [0]
    assert [it.attempts for it in (await under_way.client.get_run(under_way.run_id)).steps] == [1]
    left, revoked = await controls(system, leaver, "key.revoked", "sharing.left")
    assert (left.principal, revoked.data["holder"]) == (f"{leaver}/admin", "worker/triage")
    assert cancelled.empty()


async def test_a_key_rotates_before_and_after_it_is_shared(system, tmp_path):
    await system.deploy(one_step(), without=["triage"])
    await found(system, "initech")
    first = await system.token("worker/triage")
    await offer(system, "initech")
    second = await (await system.client(token=first)).rotate_key(grace=timedelta(hours=1))
    elsewhere = await system.client(token=second.token, host=await system.add_host())
    one, other = await admins_of(system, "initech")
    change = await one.join_workers(**WHY)
    await elsewhere.whoami()  # that host now remembers two tenants
    await other.second(change, **WHY)
    third = await elsewhere.rotate_key(grace=timedelta(hours=1))
    assert third.tenants == ALL
    assert [it.data["key"] for it in await controls(system, "initech", "key.rotated")] == [third.key_id]

    await one.leave_workers(**WHY, workers=["worker/triage"])
    for token in (second.token, third.token):
        assert await tenants_of(system, token) == ("acme", "globex")
    assert failures(system, await exported(system, "initech", tmp_path)) == []
    with pytest.raises(NotFound, match="No worker is on offer"):  # an offer is used once
        await one.join_workers(**WHY)
    with pytest.raises(Conflict, match="both a person's roles and an agent's"):
        await one.create_key("worker/triage", ["maker"])


async def test_an_offer_that_is_taken_back_cannot_be_used_even_by_an_open_proposal(system, admin):
    for role in ("triage", "apply"):
        await system.token(f"worker/{role}")
    one, other = await found(system, "initech")
    await offer(system, "initech", workers=["worker/triage"])
    assert await admin.offer_workers("initech", **WHY, workers=["worker/triage"]) is None
    with pytest.raises(NotFound, match="'worker/apply' is not a worker that all its tenants have offered"):
        await one.join_workers(**WHY, workers=["worker/apply"])
    change = await one.join_workers(**WHY)
    assert [await admin.retract_offer("initech", **WHY) for _ in range(2)] == [["worker/triage"], []]
    with pytest.raises(Conflict, match="can no longer be made"):
        await other.second(change, **WHY)
    assert await one.list_worker_keys() == []


async def test_only_workers_are_offered_and_a_name_that_clashes_is_refused(system, admin):
    await system.token("acme/runtime")
    await system.new_key("mixed", ["worker:triage", "runtime"])
    for to, error, text in [
        ("initech", NotFound, "none to offer"),
        ("acme", InvalidInput, "another tenant"),
        ("No such", InvalidInput, "not a valid tenant"),
    ]:
        with pytest.raises(error, match=text):
            await admin.offer_workers(to, **WHY)
    for role in ("triage", "score"):
        await system.token(f"worker/{role}")
    one, _ = await found(system, "initech")
    await one.create_key("worker/triage", ["maker"])
    runtime = await system.raw_worker(skill=None, token=await system.token("initech/runtime"))
    assert await runtime.subscribe("score") == "ok"
    await offer(system, "initech")
    for name, text in [("worker/triage", "is a person in initech"), ("worker/score", "is an agent type")]:
        with pytest.raises(Conflict, match=text):
            await one.join_workers(**WHY, workers=[name])


async def test_a_tenant_that_unsubscribes_a_shared_stage_stops_it_for_no_other(system):
    await system.publish(one_step())
    await system.raw_worker()
    await found(system, "initech")
    await share(system, "initech")
    own = await system.raw_worker(token=await system.new_key("own", ["worker:triage"], ["initech"]))
    [stage] = await (await system.client("initech/operator")).list_subscriptions()
    assert await own.do(unsubscribe=workers_pb2.Subscription(id=stage.id)) == "ok"

    system.host.core.authenticator.forget()  # or the stream would begin with two tenants, and be ended
    again = await system.raw_worker(skill=None, name="again")
    assert await again.offer("triage", "work") == "ok"
    run = await (await system.client("acme/maker")).submit("job", "x")
    assert (await again.take()).delivery_id.startswith(run.run_id)
