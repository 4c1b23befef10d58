import asyncio
import re

import pytest
from autogen_core import TopicId

from foureyes import Conflict, FoureyesError, InvalidInput, NotFound, Refused, Request, StepContext, limits
from foureyes_host.runs.submit import Submit
from foureyes_protos import runs_pb2
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import gate_of, gated, one_step, vote
from tests.support.raw_worker import result


async def written(system):
    tables = ("runs", "steps", "records", "payloads", "deliveries WHERE run_id IS NOT NULL")
    return tuple(
        (await system.sql("SELECT " + ", ".join(f"(SELECT count(*) FROM {it})" for it in tables)))[0]
    )


async def test_a_bad_request_gets_one_clear_sentence_and_writes_nothing(system):
    await system.publish(one_step())
    maker, stranger = await system.client("acme/maker"), await system.client(token="fe_wrong")
    stopped = await system.add_host()
    await stopped.stop()
    unheard = await system.client("acme/maker", host=stopped)
    before = await written(system)

    for client, workflow, input, sentence in [
        (maker, "nope", "text", "has no workflow 'nope'"),
        (maker, "job", "", "text is empty"),
        (maker, "job", " \n", "text is empty"),
        (maker, "job", {"secret": 1}, "is not valid: it must be text"),
        (maker, "job", "x" * limits.PAYLOAD_BYTES, "over the limit of 4,194,304"),
        (maker, "job", object(), "cannot be written as JSON"),
        (stranger, "job", "text", "does not know this key"),
        (unheard, "job", "text", "No foureyes host answers at"),
    ]:
        with pytest.raises(FoureyesError, match=re.escape(sentence)) as raised:
            await client.submit(workflow, input)
        assert re.fullmatch(r"[A-Z].{10,160}\.", str(raised.value))
    assert await written(system) == before


async def test_the_host_checks_input_that_no_client_of_ours_would_send(system):
    await system.publish(one_step())
    connection = (await system.client("acme/maker"))._connection
    bodies = [
        b"",
        b"{",
        b'"\xff"',
        b'"\\ud800"',
        b"[" * 65 + b"]" * 65,
        b'"' + b"x" * 5_000_000 + b'"',
        b'"fine"',
    ]
    request = runs_pb2.SubmitRequest(
        submissions=[runs_pb2.Submission(workflow="job", input=it) for it in bodies]
    )

    response = await connection.call(connection.runs.Submit, request)
    assert [it.error.code for it in response.results] == [*["invalid_input"] * 6, ""]
    assert len(await system.sql("SELECT FROM runs")) == 1


async def test_a_key_stands_for_one_request_of_one_requester_in_one_tenant(system, payments):
    maker = await system.client("acme/maker")
    order = {"amount": "5000", "note": "rent"}
    run = await maker.submit("pay", order, key="k")
    assert await maker.submit("pay", dict(reversed(order.items())), key="k") == run
    with pytest.raises(Conflict, match="different request"):
        await maker.submit("pay", {**order, "amount": "5001"}, key="k")
    with pytest.raises(Conflict, match="used by acme/maker"):
        await (await system.client("acme/checker")).submit("pay", order, key="k")
    assert await (await system.client("globex/maker")).submit("pay", order, key="k") != run

    same_batch = [maker.submit("pay", it, key="k2") for it in (order, order, {"amount": "1"})]
    first, second, third = await asyncio.gather(*same_batch, return_exceptions=True)
    assert first == second and isinstance(third, Conflict)
    assert len(await maker.list_runs()) == 2


async def test_one_key_sent_to_two_hosts_at_once_makes_one_run(system):
    await system.publish(one_step())
    makers = [await system.client("acme/maker", host=it) for it in (system.host, await system.add_host())]

    async def send(maker, numbers):
        return set(await asyncio.gather(*(maker.submit("job", "text", key=f"k{n}") for n in numbers)))

    for start in range(0, 200, 20):
        numbers = range(start, start + 20)
        one, other = await asyncio.gather(send(makers[0], numbers), send(makers[1], reversed(numbers)))
        assert one == other
    assert len([it for it in await system.log() if it.event_type == "run.submitted"]) == 200


async def test_a_command_that_breaks_its_batch_fails_alone(system):
    class Broken(Submit):
        async def apply(self, batch):
            await super().apply(batch)
            raise ZeroDivisionError

    await system.publish(one_step())
    commands = [
        kind("ann", "acme", "job", b'"text"', f"k{n}", "") for n, kind in enumerate([Submit, Broken, Submit])
    ]
    outcomes = await asyncio.gather(*map(system.host.core.commits.submit, commands), return_exceptions=True)
    assert [isinstance(it, FoureyesError) for it in outcomes] == [False, True, False]
    assert [row["key"] for row in await system.sql("SELECT key FROM runs ORDER BY key")] == ["k0", "k2"]

    worker = await system.raw_worker()
    leases = [await worker.take(), pb.Lease(tenant="acme", delivery_id="a\0", attempt=1), await worker.take()]
    assert await worker.perform(*(pb.Operation(result=result(it)) for it in leases)) == [
        "ok",
        "invalid_input",
        "ok",
    ]
    assert [row["stop_reason"] for row in await system.sql("SELECT stop_reason FROM runs")] == [
        "completed"
    ] * 2


@pytest.mark.long
async def test_business_text_with_a_nul_is_stored_whole(system):
    """A14."""
    text = "a\0b \U0001f4b8"

    async def fussy(ctx: StepContext, text: str) -> str:
        if ctx.attempt == 1:
            raise ValueError(text + "\ud800")
        return text

    app = one_step(fussy)
    app.workflows[0].gate("check", subject=app.workflows[0].step(app.skills[0], name="again"), group="risk")
    await system.deploy(app, without=["audit"])
    run = await (await system.client("acme/maker")).submit("job", text)
    gate = await gate_of(system, await run.wait())
    await vote(system, "acme/checker", gate, reason=text)

    assert (gate.request, gate.subject, (await run.result()).output) == (text, text, text)
    assert (await system.events(run.run_id, "vote.cast"))[0].payload == {"reason": text}
    assert (await system.events(run.run_id, "step.retried"))[0].payload["message"] == text + "\\ud800"


@pytest.mark.parametrize("bad", ["a\0b", "a\ud800b", "\U0001f4b8" * 20_000], ids=["nul", "surrogate", "long"])
async def test_an_unstorable_name_is_refused_clearly_in_every_field(system, bad):
    """A14."""
    await system.deploy(gated(), without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "text")).wait()
    gate = await gate_of(system, run)
    token = await system.new_key("all", ["checker", "operator", "auditor", "admin"], groups=["risk"])
    client = await system.client(token=token)

    def cast(gate_id=gate.gate_id, choice="approve", digest=gate.digest, reason="ok"):
        return client.vote(gate_id, choice, digest=digest, reason=reason)

    calls = [
        lambda: client.submit(bad, "text"),
        lambda: client.submit("job", "text", key=bad),
        lambda: client.for_tenant(bad).submit("job", "text"),
        lambda: client.publish(Request("job", "text"), TopicId("triage", bad)),
        lambda: client.get_run(bad),
        lambda: client.get_run(key=bad),
        lambda: client.wait(bad),
        lambda: client.list_gates(bad),
        lambda: cast(gate_id=bad),
        lambda: cast(gate_id=f"{bad}.check.1"),
        lambda: cast(gate_id=f"{run.run_id}.{bad}.1"),
        lambda: cast(choice=bad),
        lambda: cast(digest=bad),
        lambda: client.redrive(bad),
        lambda: anext(client.records(bad)),
        lambda: client.get_workflow(bad),
        lambda: client.create_key(bad, ["maker"]),
        lambda: client.create_key("ann", [bad]),
        lambda: client.create_key("ann", ["checker"], groups=[bad]),
        lambda: client.create_key("ann", ["maker"], tenants=[bad]),
        lambda: client.revoke_key(bad),
    ]
    if "\ud800" in bad:
        calls += [lambda: client.submit("job", bad), lambda: cast(reason=bad)]
    if len(bad) < 10:
        calls += [lambda: client.list_runs(workflow=bad), lambda: client.list_runs(stop_reason=bad)]
    for call in calls:
        with pytest.raises((InvalidInput, NotFound, Refused, Conflict)) as raised:
            await call()
        assert "\0" not in str(raised.value) and len(str(raised.value)) <= 600
    assert [it.state for it in await client.list_runs()] == ["waiting"]
