"""An unmodified `GrpcWorkerAgentRuntime` on our host."""

import asyncio
from dataclasses import dataclass

import grpc
import pytest
from autogen_core import (
    AgentId,
    TopicId,
    TypePrefixSubscription,
    TypeSubscription,
    try_get_known_serializers_for_type,
)

from foureyes import Request
from tests.runtime.agents import (
    ECHO,
    NEWS,
    Hold,
    Say,
    Scripted,
    backlog_is,
    connect,
    logged,
    numbers,
    publish_all,
    serve,
    texts,
)
from tests.support.payments import gate_of, gated, one_step
from tests.support.system import disconnect, until

TRIAGE = TopicId("triage", "acme")


@dataclass
class Vote:
    gate_id: str
    digest: str
    choice: str = "approve"


async def knowing(system, *kinds, **options):
    stock = await connect(system, "stock", **options)
    for each in kinds:
        stock.add_message_serializer(try_get_known_serializers_for_type(each))
    return stock


async def drained(system, stock, agent=ECHO):
    """The call comes down the stream behind every event."""
    await backlog_is(system, 0)
    await stock.send_message(Say("end"), agent)


@pytest.mark.parametrize("token", ["", "nonsense"])
async def test_without_a_good_key_nothing_is_served(system, token):
    seen = await serve(ours := await connect(system))

    async def publish(stock):
        await stock.publish_message(Say("hi"), NEWS)
        await stock._host_connection._connection_task

    codes = []
    for attempt in (publish, lambda it: it._host_connection._connection_task, lambda it: serve(it, "other")):
        with pytest.raises(grpc.aio.AioRpcError) as caught:  # the refusal may come as early as `start`
            await attempt(await connect(system, "stock", token=token))
        codes.append(caught.value.code())
    # gRPC reports a write that races the refusal as INTERNAL.
    assert codes[1:] == [grpc.StatusCode.UNAUTHENTICATED] * 2
    await ours.stop_when_idle()
    assert seen == []


async def test_revoking_its_key_ends_its_stream(system):
    admin = await system.client("acme/admin")
    key = await admin.create_key("bot", ["runtime"])
    await serve(stock := await connect(system, "stock", token=key.token))
    await admin.revoke_key(key.key_id)
    with pytest.raises(grpc.aio.AioRpcError, match="revoked"):
        await stock._host_connection._connection_task


async def test_tenants_that_use_the_same_names_never_meet(system):
    acme, globex = [await connect(system, "stock", f"{tenant}/runtime") for tenant in ("acme", "globex")]
    at_acme, at_globex = await serve(acme), await serve(globex)
    await serve(globex, "private", topics=())
    for source in ("default", "globex", "globex/default", "../globex"):
        await acme.publish_message(Say("event"), TopicId("news", source))
    await acme.send_message(Say("call"), AgentId("echo", "globex"))
    with pytest.raises(Exception, match="Recipient not found"):
        await acme.send_message(Say("hi"), AgentId("private", "globex"))
    await drained(system, globex)
    assert (texts(at_acme), texts(at_globex)) == (["event"] * 4 + ["call"], ["end"])


@pytest.mark.long
@pytest.mark.parametrize("is_queued", [False, True])
async def test_two_types_on_one_connection_each_handle_an_event_once(system, is_queued):
    client = await system.runtime()
    if is_queued:
        for agent_type in ("echo", "second"):
            await serve(client, agent_type)
        await publish_all(client, numbers(100))
    stock = await connect(system, "stock")
    first, second = await serve(stock), await serve(stock, "second")
    if not is_queued:
        await publish_all(client, numbers(100))
    await drained(system, stock)
    assert sorted(texts(first)) == sorted([*numbers(100), "end"])
    assert sorted(texts(second)) == sorted(numbers(100))


@pytest.mark.long
async def test_two_replicas_that_each_have_two_types_handle_an_event_once_for_each_type(system):
    replicas = [await connect(system, "stock", host=host) for host in (system.host, await system.add_host())]
    seen = {name: [await serve(it, name) for it in replicas] for name in ("echo", "second")}
    await publish_all(await connect(system), numbers(100))
    await backlog_is(system, 0)
    for number, replica in enumerate(replicas):
        await serve(replica, f"own{number}", topics=())
        await drained(system, replica, AgentId(f"own{number}", "default"))
    for here, there in seen.values():
        assert sorted(texts(here + there), key=int) == numbers(100)


async def test_events_and_calls_pass_both_ways_between_stock_workers_and_ours(system):
    def passing_to(agent_type):
        async def handle(agent, message, context):
            if context.is_rpc and len(message.text) < 3:
                return await agent.send_message(Say(message.text + "+"), AgentId(agent_type, "k"))
            return message

        return handle

    stock = await connect(system, "stock", "acme/runtime2", host=await system.add_host())
    ours = await connect(system)
    at_stock = await serve(stock, "theirs", passing_to("ours"))
    at_ours = await serve(ours, "ours", passing_to("theirs"))
    assert await stock.send_message(Say(""), AgentId("ours", "k")) == Say("+++")
    assert [it.context.sender for it in at_ours] == [None, AgentId("theirs", "k")]
    assert [it.context.sender for it in at_stock] == [AgentId("ours", "k")] * 2

    await stock.publish_message(Say("from stock"), NEWS)
    await ours.publish_message(Say("from ours"), NEWS)
    await until(
        lambda: sorted(texts(at_stock[2:])) == sorted(texts(at_ours[2:])) == ["from ours", "from stock"]
    )


async def test_its_calls_are_cancelled_when_it_disconnects(system):
    await serve(await connect(system), handle=(hold := Hold()))
    stock = await connect(system, "stock")
    call = asyncio.ensure_future(stock.send_message(Say("hi"), ECHO))
    await until(lambda: hold.tokens)
    await disconnect(stock)
    await until(hold.tokens[0].is_cancelled)
    call.cancel()


@pytest.mark.long
async def test_a_burst_of_its_publishes_is_committed_whole_and_in_order(system):
    await serve(ours := await system.runtime(stateful=["echo"]))
    await publish_all(await connect(system, "stock"), numbers(600))
    assert [it.payload["text"] for it in await logged(system, "message.published", 600)] == numbers(600)
    await backlog_is(system, 600)
    await ours.close()


async def test_publishing_a_request_on_triage_starts_one_run_in_the_name_of_its_key(system):
    await system.deploy(one_step(), without=["audit"])
    stock = await knowing(system, Request)
    for _ in range(2):
        await stock.publish_message(Request("job", "hello", key="mine"), TRIAGE)
    await stock.publish_message(Request("unknown", "hello"), TRIAGE)
    [refusal] = await logged(system, "call.refused")
    assert "no workflow 'unknown'" in refusal.payload["reason"]

    maker = await system.client("acme/maker")
    run = await maker.result((await maker.get_run(key="mine")).run_id)
    assert (run.state, run.requester, len(await maker.list_runs())) == ("finished", "acme/runtime", 1)


@pytest.mark.parametrize("name", ["worker/triage", "worker/audit", "acme/checker", "acme/admin"])
async def test_the_key_of_a_worker_or_a_person_is_not_let_in(system, name):
    stock = await connect(system, "stock", name)
    for attempt in (stock._host_connection._connection_task, serve(stock, "triage", topics=["triage"])):
        with pytest.raises(grpc.aio.AioRpcError, match="A program with the role runtime may"):
            await attempt


@pytest.mark.parametrize("roles", [["runtime"], ["runtime", "worker:triage", "worker:audit"]], ids=len)
async def test_it_can_neither_take_a_step_nor_listen_to_a_stage_whatever_its_key(system, roles):
    await system.publish(one_step())
    stock = await connect(system, "stock", token=await system.new_key("bot", roles, confined=True))
    for attempt in (
        lambda: stock.register_factory("triage", Scripted),
        lambda: stock.register_factory("audit", Scripted),
        lambda: stock.add_subscription(TypeSubscription("triage", "triage")),
        lambda: stock.add_subscription(TypeSubscription("triage", "audit")),
        lambda: stock.add_subscription(TypeSubscription("triage", "spy")),
        lambda: stock.add_subscription(TypePrefixSubscription("", "spy")),
    ):
        with pytest.raises(grpc.aio.AioRpcError) as caught:
            await attempt()
        assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED
    await serve(stock)
    with pytest.raises(Exception, match="not a worker of 'triage'"):
        await stock.send_message(Say("as a stage"), ECHO, sender=AgentId("triage", "acme"))
    assert len(await logged(system, "call.refused", 7)) == 7


async def test_it_cannot_forge_a_result_a_vote_or_a_record(system):
    await system.deploy(gated(), without=["audit"])
    maker = await system.client("acme/maker")
    run = await (await maker.submit("job", "text")).wait()
    gate, before = await gate_of(system, run), await system.records(run.run_id)
    stock = await knowing(system, Vote)
    vote = Vote(gate.gate_id, gate.digest)

    for stage in ("triage", "approve", "apply", "audit"):
        await stock.publish_message(vote, TopicId(stage, "acme"))
        with pytest.raises(Exception, match="serves a stage"):
            await stock.send_message(vote, AgentId(stage, "acme"))
    assert {it.principal for it in await logged(system, "call.refused", 8)} == {"acme/runtime"}
    assert await system.records(run.run_id) == before
    assert (await maker.get_run(run.run_id)).state == "waiting"
