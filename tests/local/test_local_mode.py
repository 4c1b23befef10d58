"""Local mode, through the fixture that users get."""

import asyncio
import time
from dataclasses import dataclass

import grpc
import pytest
from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    TopicId,
    message_handler,
)

from foureyes import App, InvalidInput, NotFound, Refused, Request, Retry, StepContext, Triage
from foureyes.workflow.refs import Ref
from foureyes_agents.roles import RoleAgent
from foureyes_host.store.database import connect
from foureyes_host.store.migrate import migrate
from foureyes_local import Local
from foureyes_local.clean_database import clean_database
from tests.support.payments import Payments, one_step
from tests.support.system import until

ORDER = {"amount": "5000", "note": "rent"}


@pytest.fixture
def payments():
    return Payments()


@pytest.fixture
def foureyes_app(payments):
    return payments.app


@pytest.fixture(autouse=True)
def _no_grpc(monkeypatch):
    monkeypatch.delattr(grpc.aio, "insecure_channel")
    monkeypatch.delattr(grpc.aio, "server")


async def test_the_reference_flow_runs_on_a_single_threaded_runtime_with_every_control(local, payments):
    run = await local.client("acme/maker").submit("pay", ORDER)
    assert (await run.wait()).state == "waiting"
    [gate] = await local.client("acme/maker").list_gates()
    with pytest.raises(Refused, match="requester"):
        await local.client("acme/maker").vote(gate.gate_id, "approve", digest=gate.digest, reason="Mine.")
    for who in ("acme/checker1", "acme/checker2"):
        assert not payments.paid
        await local.client(who).vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")

    assert (await run.result()).stop_reason == "approved"
    assert len(payments.paid) == 1
    await local.settle()
    events = [it.event_type async for it in local.client("acme/auditor").records(run.run_id)]
    assert {"tool.started", "effect.started"} <= set(events)
    assert events[-1] == "run.summarized"
    assert isinstance(local.runtime, SingleThreadedAgentRuntime)
    assert await local.runtime.try_get_underlying_agent_instance(AgentId("execute", "acme"), RoleAgent)
    with pytest.raises(NotFound):
        await local.client("globex/maker").get_run(run.run_id)


@pytest.mark.long
@pytest.mark.parametrize("_again", [1, 2])
async def test_each_test_has_a_clean_database_and_its_own_clock(local, _again):
    maker = local.client("acme/maker")
    assert await maker.list_runs() == []
    run = await maker.submit("pay", ORDER, key="same")
    await local.advance(hours=23)
    assert (await maker.get_run(run.run_id)).state == "waiting"
    await local.advance(hours=2)
    assert (await maker.get_run(run.run_id)).stop_reason == "expired"


async def test_publishing_a_request_on_the_runtime_starts_a_run(local):
    await local.runtime.publish_message(Request("pay", ORDER, "k1"), TopicId("triage", "globex"))
    assert (await local.client("globex/maker").get_run(key="k1")).requester == "globex/runtime"
    with pytest.raises(NotFound, match="no workflow 'nothing'"):
        await local.runtime.publish_message(Request("nothing", ORDER), TopicId("triage", "acme"))


async def test_an_unknown_identity_or_role_is_named(local):
    with pytest.raises(NotFound, match="acme/nobody"):
        local.client("acme/nobody")
    with pytest.raises(InvalidInput, match="no role 'planner'"):
        local.script("planner", "Hello")
    with pytest.raises(InvalidInput, match="forwards"):
        await local.advance(hours=-1)


async def test_an_added_identity_has_only_its_own_groups(local):
    await (await local.client("acme/maker").submit("pay", ORDER)).wait()
    legal = await local.add_identity("acme/lawyer", ["checker"], groups=["legal"])
    [gate] = await legal.list_gates()
    with pytest.raises(Refused, match="group 'risk'"):
        await legal.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")


@dataclass
class Add:
    amount: int


class Counter(RoutedAgent):
    def __init__(self):
        super().__init__("Counts.")
        self.total = 0

    @message_handler
    async def add(self, message: Add, ctx: MessageContext) -> int:
        self.total += message.amount
        return self.total

    async def save_state(self):
        return {"total": self.total}

    async def load_state(self, state):
        self.total = state["total"]


async def test_a_stateful_agent_outlives_its_durable_runtime(local):
    for expected in (2, 4):
        runtime = local.durable_runtime(stateful=["counter"])
        await Counter.register(runtime, "counter", Counter)
        runtime.start()
        assert await runtime.send_message(Add(2), AgentId("counter", "default")) == expected
        await runtime.stop()


async def classify(ctx: StepContext, text: str) -> Triage:
    return await ctx.ask(Triage, text=text)


@pytest.mark.parametrize("foureyes_app", [one_step(classify)])
async def test_a_role_has_only_the_model_that_the_test_scripts(local, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-to-be-used")
    maker = local.client("acme/maker")
    assert (await (await maker.submit("job", "Hello")).wait()).state == "blocked"

    model = local.script(
        "triage", "not JSON", Triage(in_scope=True, category="greeting", reason="Polite.", citations=["text"])
    )
    run = await (await maker.submit("job", "Good morning")).result()
    assert (run.output["category"], run.output["citations"]) == ("greeting", ["request"])
    assert "Good morning" in model.create_calls[0]["messages"][-1].content


async def flaky(ctx: StepContext, text: str) -> str:
    if ctx.attempt == 1:
        raise OSError("The line is down.")
    return text


@pytest.mark.parametrize("foureyes_app", [one_step(flaky, retry=Retry(backoff="1h", max_backoff="1h"))])
async def test_advancing_the_clock_ends_a_backoff(local):
    maker = local.client("acme/maker")
    run = await maker.submit("job", "Hello")
    await local.advance(minutes=1)
    assert (await maker.get_run(run.run_id)).state == "running"
    await local.advance(hours=1)
    assert (await maker.get_run(run.run_id)).output == "Hello"


@pytest.mark.long
async def test_a_step_that_runs_past_its_timeout_is_stopped_and_no_database_need_be_given():
    stopped = asyncio.Event()

    async def hang(ctx: StepContext, text: str) -> str:
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with Local(one_step(hang, timeout="50ms", retry=Retry(attempts=1))) as local:
        assert (await (await local.client("acme/maker").submit("job", "Hello")).wait()).state == "blocked"
        await stopped.wait()


@pytest.mark.parametrize("foureyes_app", [None, App()])
async def test_it_runs_with_no_workflow(local):
    assert await local.client("acme/maker").list_workflows() == []


async def test_no_handler_outlives_it(_foureyes_database):
    started = asyncio.Semaphore(0)

    async def hang(ctx: StepContext, text: str) -> str:
        try:
            started.release()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(1)

    class Stuck(RoutedAgent):
        @message_handler
        async def add(self, message: Add, ctx: MessageContext) -> None:
            started.release()
            await asyncio.Event().wait()

    await clean_database(_foureyes_database)
    before = asyncio.all_tasks()
    async with Local(one_step(hang), database_url=_foureyes_database) as local:
        await Stuck.register(local.runtime, "stuck", lambda: Stuck("Never ends."))
        await local.runtime.publish_message(Add(1), TopicId("stuck:", "acme"))
        await local.client("acme/maker").submit("job", "Hello")
        for _ in range(2):
            await started.acquire()
    assert asyncio.all_tasks() == before


@pytest.mark.long
async def test_the_database_is_cleaned_though_a_last_commit_takes_its_locks_in_another_order(empty_database):
    await migrate(empty_database)
    async with connect(empty_database) as late, connect(empty_database) as watcher:
        await late.execute("BEGIN; LOCK records IN ROW EXCLUSIVE MODE")
        cleaning = asyncio.create_task(clean_database(empty_database))
        held = (
            "SELECT relation::regclass::text FROM pg_locks WHERE granted AND mode = 'ShareLock' AND pid ="
            " (SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'records'::regclass)"
        )
        table = await until(lambda: watcher.fetchval(held))
        await late.execute(f"SET deadlock_timeout = '1min'; LOCK {table} IN ROW EXCLUSIVE MODE; COMMIT")
        await cleaning


async def test_a_plain_effect_that_outlasts_its_timeout_is_waited_for_as_on_a_worker(_foureyes_database):
    paid = []

    def pay(ctx: StepContext, text: str) -> str:
        time.sleep(0.5)
        paid.append(ctx.attempt)
        return "paid"

    app = one_step()
    [flow] = app.workflows
    flow.gate("check", subject=Ref("work"), group="risk")
    flow.step(app.effect()(pay), timeout="200ms")
    await clean_database(_foureyes_database)
    async with Local(app, database_url=_foureyes_database) as local:
        run = await local.client("acme/maker").submit("job", "Hello")
        await run.wait()
        [gate] = await (checker := local.client("acme/checker1")).list_gates()
        await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")
        assert ((await run.wait()).output, paid) == ("paid", [1])
