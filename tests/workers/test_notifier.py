"""The notifier, between a real host and a receiver on loopback."""

import asyncio
import base64
import hmac
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

import pytest
import yaml

from foureyes import App, Escalation, Retry, Stale, StepContext
from foureyes.errors import Conflict, InvalidInput, Refused, Unauthenticated
from foureyes.workflow.refs import Ref
from foureyes_workers.notifier.endpoints import load_endpoints
from foureyes_workers.notifier.posting import Pace
from foureyes_workers.notifier.process import notify
from tests.cases.office import Claim, Skills
from tests.cases.test_undoing import NO_ADDRESS, shared
from tests.support.payments import Payments, gate_of, one_step, submit
from tests.support.system import TENANTS, until

SECRET = b"a secret of twenty-four+ bytes"
CONSOLE = "https://console.example"
QUICK = Pace(poll=0.02, backoff=(0.001, 0.001))
ONCE = Retry(attempts=1)


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    def __getitem__(self, name):
        notice = json.loads(self.body)
        return (notice | notice["data"])[name]


class Receiver:
    """`answer` gives a post's status and any headers, or `None` to hang. No answer's body ever comes."""

    def __init__(self):
        self.posts = []
        self.answer = lambda post: "200 OK"

    async def serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (it.split(": ", 1) for it in lines)}
            post = Post(first.split()[1], headers, await reader.readexactly(int(headers["content-length"])))
            self.posts.append(post)
            if answer := self.answer(post):
                writer.write(f"HTTP/1.1 {answer}\r\ncontent-length: 999999999\r\n\r\n".encode())
            await reader.read()
        writer.close()

    async def got(self, count):
        await until(lambda: len(self.posts) >= count)
        return self.posts

    async def story(self, run):
        """The types of a run's notices, once it has finished."""

        def types():
            return [it["type"] for it in self.posts if it["run_id"] == run.run_id]

        await until(lambda: "run.finished" in types())
        return types()


@pytest.fixture
async def receiver():
    receiver = Receiver()
    server = await asyncio.start_server(receiver.serve, "127.0.0.1", 0)
    receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield receiver
    server.close()


@pytest.fixture
def config(receiver, tmp_path):
    def write(**endpoints):
        (tmp_path / "secret").write_bytes(b"whsec_" + base64.b64encode(SECRET))
        entries = {
            name: {"url": f"{receiver.url}/{name}"}
            | (options if "format" in options else {"secret_file": "secret", **options})
            for name, options in (endpoints or {"chat": {}}).items()
        }
        (tmp_path / "notifier.yaml").write_text(yaml.safe_dump({"endpoints": entries}))
        return tmp_path / "notifier.yaml"

    return write


@pytest.fixture
async def token(system):
    return await system.new_key("worker/notifier", ["notifier"], TENANTS)


@pytest.fixture
def notifier(system, token, config, tmp_path):
    @asynccontextmanager
    async def running(pace=QUICK, key=token, **endpoints):
        client, ready = await system.client(token=key, patience=0.2), asyncio.Event()
        loaded = load_endpoints(config(**endpoints))
        task = asyncio.create_task(notify(client, loaded, tmp_path / "state", CONSOLE, pace, ready.set))
        try:
            await until(lambda: ready.is_set() or task.done())
            yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    return running


@pytest.fixture
def aside(tmp_path):
    return lambda: list(tmp_path.glob("state/*/*/undelivered/*.json"))


async def job(system, tenant="acme"):
    return await (await (await system.client(f"{tenant}/maker")).submit("job", "text")).wait()


async def fail(ctx: StepContext, text: str) -> str:
    raise RuntimeError("broken")


@pytest.mark.long
async def test_a_gate_that_needs_people_is_told_signed_with_a_link_and_no_business_data(
    system, notifier, receiver
):
    await system.deploy(Payments().app)
    async with notifier():
        small = await submit(system, "5")
        assert await receiver.story(small) == ["run.finished"]
        run = await submit(system, "5000", "rent for Ada")
        finished, opened = await receiver.got(2)
    gate = (await gate_of(system, run)).gate_id
    [record] = await system.events(run.run_id, "gate.opened")
    assert json.loads(opened.body) == {
        "type": "gate.opened",
        "timestamp": record.ts,
        "data": {
            "tenant": "acme",
            "run_id": run.run_id,
            "gate_id": gate,
            "groups": ["risk"],
            "link": f"{CONSOLE}/t/acme/gates/{gate}",
        },
    }
    assert finished["data"] == {
        "tenant": "acme",
        "run_id": small.run_id,
        "stop_reason": "approved",
        "link": f"{CONSOLE}/t/acme/runs/{small.run_id}",
    }
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(opened.headers).encode() + opened.body
    signature = base64.b64encode(hmac.digest(SECRET, signed, "sha256")).decode()
    assert opened.headers["webhook-signature"] == f"v1,{signature}"


async def test_a_gate_is_told_as_it_escalates_and_expires(system, notifier, receiver):
    app = one_step()
    escalate = Escalation(after="4h", to="board")
    app.workflows[0].gate("check", subject=Ref("work"), group="risk", expires="24h", escalate=escalate)
    await system.deploy(app)
    async with notifier():
        run = await job(system)
        await system.host.skip(hours=5)
        assert (await receiver.got(2))[1]["groups"] == ["board"]
        await system.host.skip(hours=20)
        assert await receiver.story(run) == ["gate.opened", "gate.escalated", "gate.expired", "run.finished"]


async def test_a_run_is_told_each_time_that_it_blocks(system, notifier, receiver):
    await system.deploy(one_step(fail, retry=ONCE))
    operator = await system.client("acme/operator")
    async with notifier():
        run = await job(system)
        [blocked] = await receiver.got(1)
        await operator.redrive(blocked["step_id"])
        await receiver.got(2)
        await operator.cancel(run.run_id, reason="hopeless")
        assert await receiver.story(run) == ["run.blocked", "run.blocked", "run.finished"]


async def test_a_failure_that_stops_the_run_does_not_block_it(system, notifier, receiver):
    await system.deploy(one_step(fail, retry=ONCE, on_failure="stop"))
    async with notifier():
        assert await receiver.story(await job(system)) == ["run.finished"]


@pytest.mark.long
@pytest.mark.parametrize("goes_on", [True, False])
async def test_dead_children_block_once_unless_the_join_goes_on(system, notifier, receiver, goes_on):
    app = App()
    child = app.skill(role="triage")(fail)

    @app.skill(role="triage", spawns=[child])
    async def spread(ctx: StepContext, text: str) -> str:
        for _ in range(3):
            ctx.spawn(child, text)
        return text

    options = {"on_dead_child": "continue"} if goes_on else {}
    app.workflow("job", owner="tests").step(spread, retry=ONCE, **options)
    await system.deploy(app)
    async with notifier():
        run = await job(system)
        if not goes_on:
            await (await system.client("acme/operator")).cancel(run.run_id, reason="hopeless")
        assert await receiver.story(run) == ["run.blocked"] * (not goes_on) + ["run.finished"]


@pytest.mark.long
async def test_a_failed_undo_has_its_own_notice_beside_the_blocked_run_even_after_a_restart(
    system, notifier, receiver
):
    skills, operator = Skills(), await system.client("acme/operator")
    skills.faults = {"write": Stale("Moved."), "unpay": NO_ADDRESS}
    skills.app.add_workflow(shared(skills))
    await system.deploy(skills.app)
    async with notifier():
        run = await (await (await system.client("acme/maker")).submit("case", Claim())).wait()
        gate, checker = await gate_of(system, run), await system.client("acme/checker1")
        await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="In order.")
        _, started, blocked, failed = await receiver.got(4)
    assert [it["type"] for it in (started, blocked, failed)] == ["undo.started", "run.blocked", "undo.failed"]
    assert blocked["step_id"] == failed["step_id"] == f"{run.run_id}.pay_undo.1"
    assert blocked.headers["webhook-id"] != failed.headers["webhook-id"]
    async with notifier():
        await operator.redrive(failed["step_id"])
        await until(lambda: len({it.body for it in receiver.posts if it["type"] == "undo.failed"}) == 2)


async def test_it_starts_at_the_end_and_then_misses_nothing_across_restarts(system, notifier, receiver):
    await system.deploy(one_step())
    await job(system)
    await system.log()
    receiver.answer = lambda post: None
    async with notifier():
        cut_short = await job(system)
        await receiver.got(1)
    meanwhile = await job(system)
    receiver.answer = lambda post: "200 OK"
    async with notifier():
        posts = await receiver.got(3)
    assert [it["run_id"] for it in posts] == [cut_short.run_id, cut_short.run_id, meanwhile.run_id]
    assert posts[0].headers["webhook-id"] == posts[1].headers["webhook-id"] != posts[2].headers["webhook-id"]


@pytest.mark.long
async def test_passing_failures_are_retried_with_the_same_id(system, notifier, receiver, aside):
    await system.deploy(one_step())
    answers = iter(["503 Busy", "429 Slow down\r\nretry-after: 1", "200 OK"])
    receiver.answer = lambda post: next(answers)
    async with notifier():
        await job(system)
        posts = await receiver.got(3)
    assert len({(it.headers["webhook-id"], it.body) for it in posts}) == 1
    assert posts[2].headers["webhook-timestamp"] > posts[1].headers["webhook-timestamp"]
    assert aside() == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("answer", "attempts"), [("422 No", 1), ("307 Moved\r\nlocation: /elsewhere", 1), ("500 Oops", 3)]
)
async def test_a_poison_notice_is_set_aside_and_offered_again(
    system, notifier, receiver, aside, answer, attempts
):
    await system.deploy(one_step())
    receiver.answer = lambda post: answer if post.body == receiver.posts[0].body else "200 OK"
    async with notifier():
        poison, next_one = await job(system), await job(system)
        await receiver.story(next_one)
    assert [it["run_id"] for it in receiver.posts] == [poison.run_id] * attempts + [next_one.run_id]
    assert [it.read_bytes() for it in aside()] == [receiver.posts[0].body]
    receiver.answer = lambda post: "200 OK"
    async with notifier():
        await until(lambda: not aside())
    assert len(await receiver.story(poison)) == attempts + 1


async def test_an_endpoint_that_never_answers_times_out(system, notifier, receiver, aside):
    await system.deploy(one_step())
    receiver.answer = lambda post: None
    async with notifier(replace(QUICK, timeout=0.05)):
        await job(system)
        await until(aside)


async def test_each_endpoint_gets_what_it_asked_for_whatever_the_others_do(system, notifier, receiver):
    await system.deploy(one_step())
    receiver.answer = lambda post: {"/slow": None, "/gone": "410 Gone"}.get(post.path, "200 OK")

    def at(path):
        return [it["tenant"] for it in receiver.posts if it.path == path]

    acme = {"tenants": ["acme"]}
    endpoints = {"slow": acme, "gone": acme, "acme": acme, "all": {}, "gates": {"events": ["gate.opened"]}}
    async with notifier(replace(QUICK, timeout=600), **endpoints):
        for tenant in ("globex", "acme", "acme"):
            await job(system, tenant)
        await until(lambda: [len(at(it)) for it in ("/all", "/acme", "/slow", "/gone")] == [3, 2, 1, 1])
    assert (at("/acme"), at("/gates")) == (["acme", "acme"], [])


async def test_it_outlasts_the_host(system, notifier, receiver, caplog):
    await system.deploy(one_step())
    async with notifier():
        await system.host.stop()
        await until(lambda: "host.unavailable" in caplog.text)
        await system.host.start()
        assert await receiver.story(await job(system)) == ["run.finished"]


async def test_it_refuses_to_start_wrongly(system, notifier, tmp_path):
    async def start(**options):
        async with notifier(**options):
            pass

    with pytest.raises(Refused, match="role notifier"):
        await start(key=await system.token("acme/auditor"))
    with pytest.raises(Unauthenticated):
        await start(key="wrong")
    with pytest.raises(InvalidInput, match="initech"):
        await start(chat={"tenants": ["initech"]})
    async with notifier():
        with pytest.raises(Conflict, match="Another notifier"):
            await start()
    cursor = tmp_path / "state/chat/acme/cursor.json"
    cursor.write_text('{"position": 1, "last": "another"}')
    with pytest.raises(Conflict, match="another deployment's"):
        await start()
    cursor.write_text("{")
    with pytest.raises(InvalidInput, match="not a cursor"):
        await start()


@pytest.mark.long
async def test_the_command_posts_and_stops_cleanly_on_sigterm(system, token, config, receiver, tmp_path):
    await system.deploy(one_step())
    ready = tmp_path / "ready"
    settings = {
        "FOUREYES_ADDRESS": system.host.address,
        "FOUREYES_TOKEN": token,
        "FOUREYES_CONSOLE_URL": CONSOLE,
        "FOUREYES_NOTIFIER_CONFIG": str(config()),
        "FOUREYES_NOTIFIER_DIR": str(tmp_path / "state"),
    }
    command = [sys.executable, "-m", "foureyes_cli", "notifier", "--ready-file", ready]
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | settings, stderr=asyncio.subprocess.PIPE
    )
    try:
        await until(lambda: ready.exists() or process.returncode is not None)
        assert ready.exists(), await process.stderr.read()
        await receiver.story(await job(system))
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        _, said = await process.communicate()
    assert (process.returncode, ready.exists()) == (0, False)
    assert json.loads(said.splitlines()[-1])["event"] == "notifier.stopped"
    assert receiver.url.encode() not in said
