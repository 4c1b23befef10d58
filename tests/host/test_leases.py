import asyncio
from datetime import datetime, timedelta

import pytest

from foureyes import Retry, StepContext
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import gate_of, gated, one_step, vote
from tests.support.system import until


async def start(system, app):
    await system.publish(app)
    return await (await system.client("acme/maker")).submit("job", "text")


async def facts(system, run, event_type, name):
    return [it.data[name] for it in await system.events(run.run_id, event_type)]


async def test_heartbeats_keep_a_lease_and_silence_loses_it(system):
    run = await start(system, one_step(timeout="1d"))
    worker = await system.raw_worker()
    lease = await worker.take()
    for _ in range(3):
        await system.host.skip(seconds=400)
        assert await worker.heartbeat(lease)

    await system.host.skip(seconds=601)
    assert not await worker.heartbeat(lease)
    assert await facts(system, run, "step.retried", "cause") == ["lease_expired"]


@pytest.mark.long
@pytest.mark.parametrize("host_settings", [{"lease_seconds": 1}])
async def test_a_runtime_renews_the_lease_of_a_long_step(system):
    async def slow(ctx: StepContext, text: str) -> str:
        await until(
            lambda: system.sql(
                "SELECT FROM deliveries WHERE run_id = $1 AND now() > due_at + '2 s'", ctx.run_id
            )
        )
        return f"attempt {ctx.attempt}"

    app = one_step(slow)
    await system.add_worker(app, "triage")
    assert (await (await start(system, app)).wait()).output == "attempt 1"


async def test_whatever_a_stale_attempt_says_is_refused_and_recorded(system):
    app = gated(effect=True)
    await system.add_worker(app, "triage")
    run = await start(system, app)
    await vote(system, "acme/checker", await gate_of(system, await run.wait()))
    slow, fresh = [await system.raw_worker("apply", "act", name=name) for name in ("slow", "fresh")]
    stale = await slow.take()
    await system.host.skip(seconds=601)
    current = await fresh.take()

    assert await slow.do(start_effect=stale) == "lease_lost"
    assert await slow.note(stale) == "lease_lost"
    assert not await slow.heartbeat(stale)
    assert await slow.fail(stale) == "lease_lost"
    assert await slow.succeed(stale, b'"stale"') == "lease_lost"
    assert await slow.succeed(current, b'"stolen"') == "refused"
    assert await fresh.do(start_effect=current) == "ok"
    assert await fresh.succeed(current, b'"fresh"') == "ok"
    assert await slow.succeed(stale, b'"late"') == "lease_lost"

    assert (await run.result()).output == "fresh"
    refused = await system.events(run.run_id, "attempt.refused")
    assert [it.data["report"] for it in refused] == [
        "start_effect",
        "note",
        "heartbeat",
        "failure",
        "result",
        "result",
    ]
    assert {(it.fields["worker"], it.data["attempt"]) for it in refused} == {("slow", 1)}
    assert await facts(system, run, "effect.started", "attempt") == [2]


async def test_a_report_sent_twice_counts_once(system):
    run = await start(system, one_step())
    worker = await system.raw_worker()
    first = await worker.take()
    assert [await worker.note(first), await worker.note(first)] == ["ok", "ok"]
    assert [await worker.fail(first), await worker.fail(first)] == ["ok", "ok"]
    second = await worker.take()
    assert [await worker.succeed(second, b'"one"'), await worker.succeed(second, b'"two"')] == ["ok", "ok"]

    assert (await run.result()).output == "one"
    assert [it.event_type for it in await system.records(run.run_id)][2:] == [
        *["step.claimed", "agent.message", "step.retried", "step.rewound"],
        *["step.claimed", "step.completed", "run.finished"],
    ]


async def test_retries_back_off_up_to_a_cap_and_then_make_a_dead_letter(system):
    run = await start(system, one_step(retry=Retry(attempts=5, backoff="1h", max_backoff="3h")))
    worker = await system.raw_worker()
    lease = await worker.take(credit=5)
    for _ in range(4):
        await worker.fail(lease)
        await system.host.skip(hours=3)
        lease = await worker.take(credit=0)
    await worker.fail(lease)

    assert (await run.wait()).state == "blocked"
    retries = await system.events(run.run_id, "step.retried")
    claims = await system.events(run.run_id, "step.claimed")
    for retry, claim, hours in zip(retries, claims[1:], [1, 2, 3, 3], strict=True):
        due = datetime.fromisoformat(retry.data["due_at"])
        assert timedelta(hours=hours / 2) <= due - datetime.fromisoformat(retry.ts) <= timedelta(hours=hours)
        assert datetime.fromisoformat(claim.ts) >= due


async def test_a_worker_stops_and_reports_a_step_that_times_out(system):
    stopped = []

    async def stuck(ctx: StepContext, text: str) -> str:
        try:
            return await asyncio.Future()
        finally:
            stopped.append(ctx.attempt)

    app = one_step(stuck, timeout="30ms")
    await system.add_worker(app, "triage")
    assert (await (await start(system, app)).wait()).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert (dead.cause, dead.error, stopped) == (
        "timed_out",
        "TimeoutError: It took more than 0.03 s.",
        [1, 2, 3],
    )


async def test_heartbeats_cannot_keep_a_step_past_its_timeout(system):
    run = await start(system, one_step(timeout="15m"))
    worker = await system.raw_worker()
    lease = await worker.take()
    for _ in range(2):
        await system.host.skip(minutes=7)
        assert await worker.heartbeat(lease)

    await system.host.skip(minutes=2)
    assert await worker.succeed(lease) == "lease_lost"
    assert await facts(system, run, "step.retried", "cause") == ["timed_out"]


async def test_invalid_output_never_advances_a_run(system):
    run = await start(system, gated())
    worker, operator = await system.raw_worker(), await system.client("acme/operator")
    for body in (b"", b"{", b"42", b'"\xff"', b'"\\ud800"', b'"' + b"x" * 5_000_000 + b'"'):
        lease = await worker.take()
        assert await worker.succeed(lease, body) == "ok"
        assert (await run.wait()).state == "blocked"
        assert [it.cause for it in await operator.list_dead_letters()] == ["invalid_output"]
        await operator.redrive(lease.delivery_id)
    assert await system.events(run.run_id, "step.completed") == []


async def test_an_effect_has_no_result_unless_it_was_started(system):
    run = await start(system, gated(effect=True))
    triage, applier = await system.raw_worker(), await system.raw_worker("apply", "act")
    lease = await triage.take()
    assert await triage.do(start_effect=lease) == "refused"
    await triage.succeed(lease)
    await vote(system, "acme/checker", await gate_of(system, await run.wait()))

    await applier.succeed(await applier.take())
    assert await facts(system, run, "step.dead", "cause") == ["invalid_output"]


async def test_a_worker_cannot_write_the_hosts_records_or_end_a_run_by_a_plain_step(system):
    run = await start(system, one_step())
    worker = await system.raw_worker()
    lease = await worker.take()
    assert await worker.note(lease, "vote.cast") == "refused"
    assert await worker.note(lease, facts=b"[]") == "invalid_input"
    assert await worker.note(lease, facts=b'{"step": "other", "attempt": 9}') == "ok"
    await worker.fail(lease, pb.Failure.KIND_STALE)

    assert (await run.wait()).state == "blocked"
    [note] = await system.events(run.run_id, "agent.message")
    assert note.data == {"step": lease.delivery_id, "attempt": 1}
