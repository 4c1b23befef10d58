"""Lines are stored in compressed blocks, and a damaged row costs only the records that are in it."""

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from foureyes import InvalidInput, NotFound, limits
from foureyes.client.sealing import read_stretch
from foureyes.evidence import merkle
from foureyes.records import ChainCheck
from foureyes_host.store import blocks, segments
from foureyes_host.store.compression import LINES, PAYLOADS
from foureyes_host.store.integrity import intact
from foureyes_host.store.ledger import Payload
from tests.support.payments import one_step, submit
from tests.support.stored import alter_lines
from tests.support.system import until

DAMAGE = {
    "not a frame": b"junk",
    "empty": b"",
    "cut short": LINES.compress(b"one\ntwo\nthree")[:-2],
    "too few lines": LINES.compress(b"one"),
    "of another dictionary": PAYLOADS.compress(b"one\ntwo\nthree"),
    "too large": zstandard.FRAME_HEADER + b"\xe0" + (2**40).to_bytes(8, "little") + b"\1\0\0",
}


@given(st.lists(st.sampled_from([b"", b"{}", b"a\nb", b"\n", b"\xff\0", b"x" * 40_000]), min_size=1))
def test_any_lines_come_back_as_they_were_packed(lines):
    packed = blocks.pack("chain", 100 + len(lines), lines)
    assert [
        it
        for chain, last, count, _, stored in packed
        for it in enumerate(blocks.unpack(chain, last, count, stored), last - count + 1)
    ] == list(enumerate(lines, 101))


@given(st.lists(st.sampled_from(["a", "b", "messages/acme"]), min_size=1), st.data())
def test_a_segment_keeps_the_order_of_its_records_even_when_joined_to_another(chains, data):
    places = [(chain, 7 + chains[:index].count(chain)) for index, chain in enumerate(chains)]
    cut = data.draw(st.integers(0, len(places)))
    text = " ".join(segments.encode(part) for part in (places[:cut], places[cut:]) if part)
    assert segments.decode(text, len(places)) == places


def test_a_damaged_entry_of_a_segment_loses_only_its_own_place():
    lost = segments.NOWHERE
    assert segments.decode(f"a:1 junk 9 b:{2**70} 4", 6) == [("a", 1), lost, lost, lost, ("a", 2), lost]


def test_a_payload_that_is_itself_a_compressed_frame_is_given_back_as_it_is():
    digest, salt, body = Payload.of(PAYLOADS.compress(b"inner"))
    assert intact(digest, salt, body) == intact(digest, salt, PAYLOADS.compress(body)) == body


@pytest.mark.long
async def test_a_damaged_block_is_a_named_fault_of_its_own_records_alone(system, payments, caplog):
    await system.deploy(payments.app, without=["audit"])
    runs = {name: (await submit(system, "5")).run_id for name in [*DAMAGE, "sound"]}
    before = await system.log()
    for name, stored in DAMAGE.items():
        first = "UPDATE records SET lines = $2 WHERE chain = $1 AND seq = count RETURNING count"
        [(count,)] = await system.sql(first, runs[name], stored)
        own = [it.line for it in before if it.run_id == runs[name]]
        records, check = await system.records(runs[name]), ChainCheck()
        assert [it.line for it in records] == [blocks.DAMAGED] * count + own[count:], name
        check.add(records[0])
        assert check.fault == "record 1 cannot be read"
        assert any("records.damaged" in it.message and runs[name] in it.message for it in caplog.records)

    changed = [old.run_id for old, new in zip(before, await system.log(), strict=True) if old != new]
    assert set(changed) == {runs[it] for it in DAMAGE}
    await system.add_worker(payments.app, "audit")
    [summary] = await until(lambda: system.events(runs["sound"], "run.summarized"))
    assert summary.data["intact"]
    await until(lambda: system.sql("SELECT FROM seals WHERE alarm LIKE '%does not follow%'"))


async def test_a_damaged_compressed_payload_is_withheld_as_altered(system):
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    run = await maker.submit("job", "It is long enough to be compressed. " * 9)
    cut = "UPDATE payloads SET body = substring(body FOR 20) WHERE chain = $1 AND octet_length(body) < size"
    assert await system.sql(f"{cut} RETURNING 1", run.run_id)
    assert (await maker.get_run(run.run_id)).is_altered
    assert (await system.records(run.run_id))[0].is_altered


async def test_a_removed_segment_moves_no_record_to_another_position(system, payments):
    await system.deploy(payments.app, without=["audit"])
    await submit(system, "5")
    log, auditor = await system.log(), await system.client("acme/auditor")
    [(start, size)] = await system.sql(
        "DELETE FROM log_segments WHERE tenant = 'acme' AND start = 0 RETURNING start, size"
    )
    assert [it async for it in auditor.tail(size)] == log[size:]
    with pytest.raises(NotFound, match=f"no record at position {start}"):
        await system.log()


@pytest.mark.long
async def test_a_stretch_has_what_three_calls_would_give_and_each_part_is_whole_or_empty(system, payments):
    await system.deploy(payments.app, without=["audit"])
    runs = [(await submit(system, "5")).run_id for _ in range(5)]
    agent, log = await system.client("worker/audit", tenant="acme"), await system.log()
    end = len(log)
    for start in (0, 1, 64, 70):
        ended = [it.run_id for it in log[start:] if it.event_type == "run.finished"]
        assert await read_stretch(agent, start, end) == (
            [it.line for it in log[start:]],
            await agent._hash_spans([*merkle.subtrees(0, start)]),
            [it async for it in agent.records(*ended)],
        )
    assert await read_stretch(agent, 0, end + 1) == ([], [], [])
    with pytest.raises(InvalidInput, match="starts before"):
        await read_stretch(agent, 5, 5)
    await system.sql("UPDATE payloads SET size = $2 WHERE chain = $1", runs[-1], limits.FRAME_BYTES)
    stretch = await read_stretch(agent, 64, end)
    assert (len(stretch.lines), stretch.endings) == (end - 64, [])
    await alter_lines(system, runs[-1], lambda _: {3: None})
    assert await read_stretch(agent, 64, end) == ([], [], [])


@pytest.mark.long
async def test_every_reader_gives_the_same_records_however_little_fits_in_a_frame(
    system, payments, monkeypatch
):
    await system.deploy(payments.app, without=["audit"])
    ids = [(await submit(system, "5")).run_id for _ in range(2)]
    auditor = await system.client("acme/auditor")

    async def readings():
        return [
            await system.log(),
            await system.log(payloads=True),
            [it async for it in auditor.records(*ids)],
            [it async for it in auditor.records(*ids, payloads=False)],
            [it async for it in auditor.story(ids[0], follow=False)],
            (await auditor.get_step(f"{ids[0]}.plan.1")).records,
        ]

    whole = await readings()
    for size in (1, 1_500):
        monkeypatch.setattr(limits, "FRAME_BYTES", size)
        assert await readings() == whole
