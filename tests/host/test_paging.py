import asyncio

import pytest

from foureyes import StepContext, StepFailed, limits
from tests.support.payments import gated, one_step


@pytest.mark.long
async def test_runs_gates_records_and_the_log_are_read_whole_past_a_page(system):
    await system.deploy(gated(), without=["audit"])
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    runs = await maker.submit_many("job", [f"text {n}" for n in range(limits.BATCH_ITEMS + 50)])
    await asyncio.gather(*(run.wait() for run in runs))
    ids = [run.run_id for run in runs]

    assert [it.run_id for it in await maker.list_runs()] == sorted(ids, reverse=True)
    assert [it.run_id for it in await maker.list_runs(limit=1010)] == sorted(ids, reverse=True)[:1010]
    assert await maker.list_runs(state="finished") == []
    assert [it.run_id for it in await maker.list_gates()] == sorted(ids)
    expected = [(id, seq) for id in ids for seq in range(1, 6)]
    assert [(it.run_id, it.seq) async for it in auditor.records(*ids)] == expected
    log = await system.log()
    assert sorted((it.run_id, it.seq) for it in log if it.run_id) == sorted(expected)
    assert [it async for it in auditor.tail(-3)] == log[-3:]
    assert [it async for it in auditor.tail(4000, 4002)] == log[4000:4002]


@pytest.mark.long
async def test_large_payloads_are_read_whole_past_a_frame(system):
    await system.deploy(gated(), without=["audit"])
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    texts = ["a" * (limits.PAYLOAD_BYTES - 2), "b" * 1_500_000, "c"]
    runs = await maker.submit_many("job", texts)
    await asyncio.gather(*(run.wait() for run in runs))

    gates = await maker.list_gates()
    assert [(it.request, it.subject) for it in gates] == [(text, text) for text in texts]
    records = [it async for it in auditor.records(*(run.run_id for run in runs))]
    assert [it.seq for it in records] == [1, 2, 3, 4, 5] * 3
    assert [it.payload for it in records if it.body] == [text for text in texts for _ in range(2)]
    assert sorted(it.payload for it in await system.log(payloads=True) if it.body) == sorted(texts * 2)
    await (await system.client("acme/checker")).vote(
        gates[0].gate_id, "approve", digest=gates[0].digest, reason="ok"
    )
    assert (await runs[0].result()).output == texts[0]


async def test_dead_letters_are_read_whole_past_a_page(system):
    async def hopeless(ctx: StepContext, text: str) -> str:
        raise StepFailed("No.")

    await system.deploy(one_step(hopeless), without=["audit"])
    runs = await (await system.client("acme/maker")).submit_many("job", ["text"] * 210)
    await asyncio.gather(*(run.wait() for run in runs))
    dead = await (await system.client("acme/operator")).list_dead_letters()
    assert [it.run_id for it in dead] == sorted(run.run_id for run in runs)
