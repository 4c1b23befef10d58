import asyncio
import hashlib
from datetime import timedelta
from functools import partial

import grpc
import pytest
from autogen_ext.runtimes.grpc.protos import agent_worker_pb2
from google.protobuf.message_factory import GetMessageClass

from foureyes import Conflict, InvalidInput, NotFound, Refused, Unauthenticated
from foureyes.net import wire
from foureyes_host.access import RULES
from foureyes_protos import (
    admin_pb2,
    backtests_pb2,
    files_pb2,
    oversight_pb2,
    overview_pb2,
    people_pb2,
    records_pb2,
    runs_pb2,
    schedules_pb2,
    signers_pb2,
    steps_pb2,
    workers_pb2,
)
from tests.support.notices import plans_key
from tests.support.payments import gate_of, gated, one_step, vote

METHODS = [
    method
    for module in (
        admin_pb2,
        backtests_pb2,
        files_pb2,
        oversight_pb2,
        overview_pb2,
        people_pb2,
        records_pb2,
        runs_pb2,
        schedules_pb2,
        signers_pb2,
        steps_pb2,
        workers_pb2,
        agent_worker_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]

EVERY_PERSON = ["maker", "checker", "operator", "auditor", "admin"]


async def turned_away(system, token, error, tenant=""):
    """The calls that fail with `error` when they are made with this key, empty but for the tenant."""
    metadata = [(wire.WORKER_HEADER, "raw"), *([("authorization", f"Bearer {token}")] if token else [])]
    names = set()
    async with wire.open_channel(system.host.address) as channel:
        for method in sorted(METHODS, key=lambda it: it.name == "RotateKey"):  # which ends the token
            path = f"/{method.containing_service.full_name}/{method.name}"
            named = tenant and "tenant" in method.input_type.fields_by_name
            request = GetMessageClass(method.input_type)(
                **{"tenant": tenant} if named else {}
            ).SerializeToString()
            try:
                if method.server_streaming:
                    await channel.stream_stream(path)(
                        iter([request] if named else []), metadata=metadata
                    ).read()
                else:
                    await channel.unary_unary(path)(request, metadata=metadata)
            except grpc.aio.AioRpcError as failure:
                if isinstance(wire.error_of(failure, ""), error):
                    names.add(method.name)
    return names


async def refused_calls(system, tenant="acme"):
    return [
        (it.principal, it.data["call"]) for it in await system.log(tenant) if it.event_type == "call.refused"
    ]


def test_every_rpc_has_a_rule_of_its_own():
    assert sorted(RULES) == sorted(method.name for method in METHODS)


@pytest.mark.long
async def test_no_call_is_served_without_a_good_key(system):
    good = await system.token("acme/admin")
    wrong_secret = good[:-1] + ("1" if good.endswith("0") else "0")
    revoked, admin = (
        await system.new_key("gone", EVERY_PERSON, groups=["risk"]),
        await system.client("acme/admin"),
    )
    await admin.revoke_key((await (await system.client(token=revoked)).whoami()).key_id)
    expired = (await admin.create_key("brief", ["maker"], life=timedelta(hours=1))).token
    await system.host.skip(hours=1)
    for token in (None, "nonsense", wrong_secret, revoked, expired):
        assert await turned_away(system, token, Unauthenticated) == set(RULES)


@pytest.mark.long
async def test_each_role_may_make_only_its_own_calls_and_refusals_are_recorded(system):
    catalogue = {"GetWorkflow", "ListVersions", "ListWorkflows", "ListSkills", "GetRules", "ListHalts"}
    follow = {*catalogue, "GetRun", "ListRuns", "WaitRuns", "ListGates", "ReadStory", "ReadDefinition"}
    follow |= {"GetStep", "ListInbox", "ReadConversation", "ListSchedules", "WithdrawRun"}
    read, submit = {*follow, "ReadFile", "ListForms"}, {"Submit", "Plan", "Upload", "SendEvent"}
    submit |= {"SubmitOnce"}
    queues = {"ListDeadLetters", "ListSubscriptions", "GetLog", "ListWorkers", "ListBacklogs", "GetActivity"}
    queues |= {"GetWorkflowFigures"}
    intervene = {
        "CancelRun",
        "PauseRun",
        "ResumeRun",
        "RollBackRun",
        "ForkRun",
        "PreviewFork",
        "OverrideStep",
        "SettleEffect",
        "Halt",
        "Unhalt",
        "Redrive",
        "ResumeLog",
        "PauseSchedule",
        "ResumeSchedule",
        "BackfillSchedule",
    }
    stock = {it.name for it in agent_worker_pb2.DESCRIPTOR.services_by_name["AgentRpc"].methods}
    holds = {"PlaceHold", "ListHolds", "ListArchives"}
    access = {"ListPeople", "ListWorkerKeys"}
    work = {"Connect", "RenewLeases", "Upload", "ReadFile", "ReadHistory", "ReadProof"}
    allowed = {
        "acme/maker": {*read, *submit, "Vote", "FillForm"},
        "acme/checker": {*read, *submit, "Vote", "FillForm"},
        "acme/operator": {
            *read,
            *queues,
            *intervene,
            "Vote",
            "Upload",
            "FillForm",
            "RemoveStoredSubscription",
            "ListArchives",
        },
        "acme/auditor": {
            *read,
            *queues,
            "Vote",
            "ReadRuns",
            "ReadLog",
            "HashSpans",
            "BeginExport",
            "SearchLog",
            "NoteDownload",
            "NoteBacktest",
            "AttachBacktest",
            "GetPersonFigures",
            *access,
            *holds,
        },
        "acme/admin": {
            *follow,
            "Vote",
            "PublishWorkflow",
            "RetireWorkflow",
            "SetRules",
            "SetSchedule",
            "RemoveSchedule",
            "CreateKey",
            "RevokeKey",
            "ListKeys",
            *access,
            *("PreviewRemoval", "RemovePerson", "ReinstatePerson"),
            *("OfferWorkers", "JoinWorkers", "RetractOffer", "LeaveWorkers"),
            *holds,
            "ReleaseHold",
            "Erase",
            "PreviewErasure",
        },
        "acme/runtime": {*read, *stock, *submit, "Connect", "RenewLeases"},
        "acme/notifier": {"ReadLog"},
        "worker/apply": work,
        "worker/audit": {
            *work,
            "ReadRuns",
            "ReadLog",
            "HashSpans",
            "ReadStretch",
            "Summarize",
            "ReportCopies",
        },
    }
    expected = []
    for who, calls in allowed.items():
        refused = await turned_away(system, await system.token(who), Refused)
        signing = {"EnrolSigner", "AddSigningKey", "RevokeSigningKey", "ListSigners"}
        of_people = signing if who.partition("/")[2] in EVERY_PERSON else ()
        assert set(RULES) - refused == {*calls, *of_people, "WhoAmI", "RotateKey"}, who
        expected += [(who, call) for call in refused]
        system.forget(who)
    assert sorted(await refused_calls(system)) == sorted(expected)


async def test_a_notifier_reads_the_logs_lines_and_is_refused_its_payloads(system):
    await system.publish(one_step())
    await (await system.client("acme/maker")).submit("job", "text")
    notifier = await system.client("acme/notifier")
    log = await system.log(payloads=True)
    assert any(it.body for it in log)

    assert [(it.line, it.body) async for it in notifier.tail()] == [(it.line, b"") for it in log]
    with pytest.raises(Refused, match="may not read the business data"):
        await anext(notifier.tail(payloads=True))
    assert await refused_calls(system) == [("acme/notifier", "ReadLog")]


@pytest.mark.long
async def test_a_notifier_of_plans_gains_only_the_open_gates_and_cannot_unmask_them(system):
    await system.deploy(gated())
    run = await (await (await system.client("acme/maker")).submit("job", "Ask ann@example.com")).wait()
    token = await plans_key(system)
    [gate] = await (await system.client(token=token)).list_gates(run.run_id)
    assert (gate.subject, gate.is_masked) == ("Ask [e-mail]", True)
    with pytest.raises(Refused, match="unmasked"):
        await (await system.client(token=token, unmask=True)).list_gates(run.run_id)
    allowed = set(RULES) - await turned_away(system, token, Refused)
    assert allowed == {"ListGates", "ReadLog", "WhoAmI", "RotateKey"}


async def test_a_key_that_reads_plans_needs_a_second_administrator_and_has_no_other_use(system):
    admin, roles = await system.client("acme/admin"), ["notifier", "notifier:plans"]
    assert (await admin.create_key("worker/plans", roles=roles, tenants=["acme"])).change
    for wrong in (roles[1:], [*roles, "worker:audit"], [*roles, "runtime", "unmask"]):
        with pytest.raises(InvalidInput, match="goes with notifier, and with no other"):
            await admin.create_key("worker/other", roles=wrong, tenants=["acme"])


async def test_a_notifier_of_plans_is_not_shown_a_change_to_the_controls(system):
    admin = await system.client("acme/admin")
    await admin.create_key("ann", roles=["operator"], tenants=["acme"])
    assert len(await admin.list_gates()) == 1
    assert await (await system.client(token=await plans_key(system))).list_gates() == []


NAMED_ELSEWHERE = {
    "Submit": "in each submission, below",
    "WaitRuns": "in each wait, below",
    "CreateKey": "in its tenants, below",
    "RevokeKey": "by the key, below",
    "Connect": "in each lease, topic and agent key, below and in the runtime's tests",
    **dict.fromkeys(["ListKeys", "WhoAmI", "RotateKey", "RenewLeases"], "they concern only the caller's own"),
    **{
        it.name: "in each topic and agent key, in the tests of AutoGen's own runtime"
        for it in agent_worker_pb2.DESCRIPTOR.services_by_name["AgentRpc"].methods
    },
}


async def test_no_role_may_make_any_call_about_another_tenant(system):
    for principal, roles in [("eve", EVERY_PERSON), ("bot", ["runtime", "worker:audit"])]:
        token = await system.new_key(principal, roles, ["globex"], ["risk"] * ("checker" in roles))
        assert set(RULES) - await turned_away(system, token, Refused, "acme") <= NAMED_ELSEWHERE.keys()
    assert {it.principal for it in await system.log("acme")} == {"foureyes"}


async def test_a_revoked_key_is_refused_and_its_idle_streams_end(system):
    await system.publish(one_step())
    admin = await system.client("acme/admin")
    keys = [await admin.create_key("ann", ["maker"]), await admin.create_key("bot", ["worker:triage"])]
    await (await system.client("acme/admin2")).second(keys[1].change, reason="Agreed.")
    ann = await system.client(token=keys[0].token, host=await system.add_host())
    run = await ann.submit("job", "text")
    waiting = asyncio.ensure_future(run.result())
    with pytest.raises(NotFound):
        await ann.result("nothing")  # the stream is open now
    worker = await system.raw_worker(token=keys[1].token)

    for key in keys:
        await admin.revoke_key(key.key_id)

    for ended in (worker.read, lambda: asyncio.wait_for(waiting, 30), ann.whoami):
        with pytest.raises(Unauthenticated, match="revoked"):
            await ended()
    assert [it.data["holder"] for it in await system.log() if it.event_type == "key.revoked"] == [
        "ann",
        "bot",
    ]


async def test_a_token_is_stored_only_as_its_hash(system):
    admin = await system.client("acme/admin")
    key = await admin.create_key("ann", ["maker"])
    secret = key.token.rpartition("_")[2]

    [row] = await system.sql("SELECT secret_hash, keys::text AS whole FROM keys WHERE id = $1", key.key_id)
    assert row["secret_hash"] == hashlib.sha256(key.token.encode()).digest()
    assert secret not in row["whole"]
    assert not any(secret.encode() in it.line + it.body for it in await system.log(payloads=True))
    assert {it.token for it in await admin.list_keys()} == {None}


async def test_no_key_reaches_past_its_maker_or_makes_an_agent_a_person(system):
    admin = await system.client("acme/admin")
    await admin.create_key("bot", ["runtime"])
    with pytest.raises(Refused):
        await admin.create_key("ann", ["maker"], tenants=["acme", "globex"])
    with pytest.raises(Conflict):
        await admin.create_key("bot", ["checker"], groups=["risk"])
    for principal, roles in [("foureyes", ["maker"]), ("Ann", ["maker"]), ("ann", ["root"]), ("ann", [])]:
        with pytest.raises(InvalidInput):
            await admin.create_key(principal, roles)
    assert [it.principal for it in await admin.list_keys()] == ["acme/admin", "bot"]


async def test_another_tenants_things_are_not_found(system):
    await system.publish(gated())
    maker, worker = await system.client("acme/maker"), await system.raw_worker()
    waiting = await maker.submit("job", "text", key="k")
    await worker.succeed(await worker.take())
    await maker.submit("job", "text")
    dead = await worker.take()
    await worker.succeed(dead, b"0")
    gate = await gate_of(system, await waiting.wait())
    token = await system.new_key("eve", ["checker", "operator", "auditor", "admin"], ["globex"], ["risk"])
    eve, key_id = await system.client(token=token), (await maker.whoami()).key_id

    for call in (
        lambda: eve.get_run(waiting.run_id),
        lambda: eve.get_run(key="k"),
        lambda: eve.wait(waiting.run_id),
        lambda: eve.list_gates(waiting.run_id),
        lambda: eve.get_step(gate.gate_id),
        lambda: anext(eve.story(waiting.run_id)),
        lambda: vote(system, None, gate, token=token),
        lambda: anext(eve.records(waiting.run_id)),
        lambda: eve.redrive(dead.delivery_id),
        lambda: eve.override(dead.delivery_id, "text", reason="r"),
        *(
            partial(act, waiting.run_id, reason="r")
            for act in (eve.cancel, eve.pause, eve.resume, eve.roll_back, eve.fork)
        ),
        lambda: eve.revoke_key(key_id),
    ):
        with pytest.raises(NotFound):
            await call()
    assert [await eve.list_runs(), await eve.list_gates(), await eve.list_dead_letters()] == [[], [], []]
    assert await eve.inbox() == []
    assert {it.fields["tenant"] for it in await system.log("globex")} == {"globex"}

    inside = eve.for_tenant("acme")
    for call in (inside.list_runs, lambda: inside.submit("job", "text"), lambda: inside.wait(waiting.run_id)):
        with pytest.raises(Refused):
            await call()
    assert await refused_calls(system, "globex") == [
        ("eve", "ListRuns"),
        ("eve", "Submit"),
        ("eve", "WaitRuns"),
    ]


async def test_a_worker_takes_only_the_steps_of_its_own_role_and_tenants(system):
    await system.publish(one_step())
    run = await (await system.client("acme/maker")).submit("job", "text")
    executor = await system.raw_worker("execute")
    await executor.grant(5)
    assert await executor.offer("triage") == "refused"
    assert await executor.subscribe("triage") == "refused"
    assert await executor.subscribe("execute", "triage") == "refused"
    assert await executor.subscribe("spy", "tri", is_prefix=True) == "refused"
    foreign = await system.raw_worker(token=await system.new_key("foreign", ["worker:triage"], ["globex"]))
    await foreign.grant(5)

    triage = await system.raw_worker()
    lease = await triage.take()
    assert [await executor.succeed(lease), await foreign.succeed(lease)] == ["refused", "refused"]
    await triage.succeed(lease, b'"mine"')

    assert ((await run.result()).output, lease.attempt) == ("mine", 1)
    assert executor.deliveries == foreign.deliveries == []
    assert [call for _, call in await refused_calls(system)] == ["offer", *["subscribe"] * 3, "result"]
