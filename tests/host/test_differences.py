"""A model call is stored as its difference from an earlier one, and is read whole or not at all."""

import itertools
import json
import random

import pytest
from autogen_agentchat.agents import AssistantAgent
from hypothesis import given
from hypothesis import strategies as st

from foureyes import App, limits
from foureyes_examples.benchmark import passages
from foureyes_host.commit.commits import Commit
from foureyes_host.store import conversations, differences
from foureyes_host.store.rebuilding import rebuild
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import one_step
from tests.support.scripted_model import ScriptedModel, calls, says
from tests.support.stored import stored_lines
from tests.support.system import until

LETTERS = str.maketrans("0123456789", "ghijklmnop")
STORED = """
SELECT (SELECT sum(pg_column_size(payloads)) FROM payloads WHERE chain = $1)
    + (SELECT sum(pg_column_size(records)) FROM records WHERE chain = $1)
"""


def noise(size):
    """Text that compression can only halve, so that storing it twice shows."""
    return random.randbytes(size // 2).hex().translate(LETTERS)


def call(messages, reply="ok"):
    return json.dumps({"messages": [{"content": it} for it in messages], "reply": reply}).encode()


def turns(count, size=1_000):
    return [call(it) for it in itertools.accumulate([noise(size)] for _ in range(count))]


class Step:
    """A step that a raw worker holds."""

    def __init__(self, system, run_id, worker, lease):
        self.system, self.run_id, self.worker, self.lease = system, run_id, worker, lease
        self.sent = []

    async def note(self, *bodies):
        """In one batch, as far as a batch has room."""
        notes = [
            pb.Note(lease=self.lease, position=position, event_type="model.called", facts=b"{}", payload=it)
            for position, it in enumerate(bodies, len(self.sent) + 1)
        ]
        assert set(await self.worker.perform(*(pb.Operation(note=it) for it in notes))) == {"ok"}
        self.sent += bodies

    async def read(self):
        records = await self.system.events(self.run_id, "model.called")
        return ["altered" if it.is_altered else it.body for it in records]

    async def rows(self):
        """In the order of the calls."""
        rows = await self.system.sql("SELECT * FROM payloads WHERE chain = $1", self.run_id)
        by_prefix = {it["prefix"]: it for it in rows}
        return [by_prefix[it[:20]] for it in await self.digests()]

    async def digests(self):
        lines = [json.loads(it) for it in (await stored_lines(self.system)).values()]
        return [it["payload_digest"] for it in lines if it["event_type"] == "model.called"]

    async def stored(self):
        return sum(len(it["body"]) for it in await self.rows())

    async def change(self, row, statement, *arguments):
        where = "WHERE chain = $1 AND prefix = $2 RETURNING 1"
        assert await self.system.sql(f"{statement} {where}", self.run_id, row["prefix"], *arguments)


@pytest.fixture
async def step(system):
    await system.publish(one_step())
    maker, worker = await system.client("acme/maker"), await system.raw_worker()
    run = await maker.submit("job", "text")
    return Step(system, run.run_id, worker, await worker.take())


@pytest.mark.long
async def test_an_agents_bytes_follow_its_turns_and_readers_get_whole_messages(system, monkeypatch):
    """Pitfall D5."""
    app, pages, results = App(), passages(300), []

    async def look() -> str:
        results.append(next(pages))
        return results[-1]

    def build(ctx):
        return AssistantAgent("reader", ctx.model_client, tools=[look], max_tool_iterations=200)

    app.workflow("read", owner="tests").step(app.agent("read", role="execute", build=build, tools=["look"]))
    stored = {}
    with ScriptedModel() as model:
        for name, value in model.environment().items():
            monkeypatch.setenv(name, value)
        await system.deploy(app, without=["audit"])
        for count in (10, 100):
            results.clear()
            model.script(*[calls("look")] * (count - 1), says("Done."))
            run = await (await (await system.client("acme/maker")).submit("read", "Read on.")).wait()
            assert run.output == "Done."
            [(stored[count],)] = await system.sql(STORED, run.run_id)
    assert stored[100] <= 12 * stored[10]
    seen = [
        [it["content"][0]["content"] for it in record.payload["messages"][3::2]]
        for record in await system.events(run.run_id, "model.called")
    ]
    assert seen == [results[:turn] for turn in range(100)]


def team(said):
    """Three agents hear each other, and each has its own tools' results. One speaks many times in a row."""
    shared = noise(5_000)
    heard = {name: [f"You are {name}.", shared] for name in "abc"}
    for name in ("abc" * 2 + "a" * 20 + "bc") * 2:
        heard[name].append(said())
        yield call(heard[name])
        spoken = said()
        for it in heard.values():
            it.append(spoken)


def side_by_side(said):
    start = [said() for _ in range(10)]
    branches = [[*start] for _ in range(8)]
    for _ in range(8):
        for it in random.sample(branches, len(branches)):
            it += said(), said()
            yield call(it)


def with_the_time_first(said):
    messages = []
    for _ in range(60):
        messages.append(said())
        yield call([f"It is {random.random()}.", *messages])


def with_a_sliding_window(said):
    messages = []
    for _ in range(60):
        messages.append(said())
        yield call(["You help.", *messages[-20:]])


@pytest.mark.long
@pytest.mark.parametrize(
    ("shape", "copies"),
    [(team, 2.5), (side_by_side, 1.3), (with_the_time_first, 1.3), (with_a_sliding_window, 1.3)],
)
async def test_text_is_stored_about_once_for_each_conversation_that_has_it(step, shape, copies):
    texts = []

    def said():
        texts.append(noise(1_200))
        return texts[-1]

    await step.note(*shape(said))
    assert await step.read() == step.sent
    assert await step.stored() < copies * sum(map(len, texts)) / 2


def test_text_is_found_however_far_back_in_the_largest_payload():
    base = noise(limits.PAYLOAD_BYTES - 100).encode()
    body = b"Another start. " + base[:1_000_000] + b"An insertion." + base[1_000_000:]
    assert differences.overlap(base, body).moved > 0.9 * len(base)
    assert len(frame := differences.compress(base, body)) < 2_000
    assert differences.decompress(base, frame) == body


@given(st.binary(), st.binary(), st.binary())
def test_the_shared_start_is_exact(start, one, other):
    base, body = start + one, start + other
    shared = differences.overlap(base, body).shared
    assert base[:shared] == body[:shared]
    assert shared == min(len(base), len(body)) or base[shared] != body[shared]


async def test_calls_that_repeat_shrink_or_share_nothing_are_read_as_they_were(step):
    first, long = turns(30)[::29]
    await step.note(long, long, first, b"{}", b"1" * 300, b"1" * 250, call([noise(900)]), long, long + b" ")
    assert await step.read() == step.sent


async def test_thoughts_that_are_not_sent_back_leave_one_conversation_as_one(step):
    said = itertools.accumulate([noise(300)] for _ in range(20))
    await step.note(*(call(it, reply=noise(3_000)) for it in said))
    assert await step.read() == step.sent
    assert step.system.host.core.cache.conversations.size < 2 * len(step.sent[-1])


async def test_a_later_attempt_goes_on_from_the_stored_calls(step):
    bodies, cache = turns(12), step.system.host.core.cache
    await step.note(*bodies[:10])
    assert cache.conversations.size
    assert await step.worker.fail(step.lease) == "ok"
    await until(lambda: not cache.conversations.size)
    step.lease = await step.worker.take()
    await step.note(*bodies[10:])
    assert await step.read() == bodies
    assert [it["base"] for it in (await step.rows())[1:]] == [it["prefix"] for it in (await step.rows())[:-1]]


async def test_a_base_that_is_not_in_memory_is_read_without_a_locked_batch(step, monkeypatch):
    bodies, locked, make = turns(5), [], Commit.make_locked

    async def noting(commit, lock_wait):
        locked.extend(type(it).__name__ for it in commit.commands)
        await make(commit, lock_wait)

    monkeypatch.setattr(conversations, "_ROOM", 0)
    await step.note(bodies[0])
    monkeypatch.setattr(Commit, "make_locked", noting)
    for body in bodies[1:]:
        await step.note(body)
    assert "Note" not in locked
    assert step.system.host.core.cache.conversations.size == 0
    assert [bool(it["base"]) for it in await step.rows()] == [False, *[True] * 4]
    assert await step.read() == bodies


async def test_a_batch_that_is_rolled_back_leaves_no_base_behind(step, monkeypatch):
    bodies, write = turns(4), Commit.write_cached

    async def failing(commit):
        monkeypatch.setattr(Commit, "write_cached", write)
        raise RuntimeError("It was not written.")

    await step.note(bodies[0])
    monkeypatch.setattr(Commit, "write_cached", failing)
    await step.note(*bodies[1:3])
    await step.note(bodies[3])
    assert Commit.write_cached is write
    assert await step.read() == bodies


DAMAGE = {
    "removed": "DELETE FROM payloads",
    "cut short": "UPDATE payloads SET body = substring(body FOR 30)",
    "a byte changed": "UPDATE payloads SET body = set_byte(body, 200, get_byte(body, 200) # 1)",
    "without its base": "UPDATE payloads SET base = NULL",
    "its own base": "UPDATE payloads SET base = prefix",
    "sharing too much": "UPDATE payloads SET shared = 2000000000",
    "sharing less than nothing": "UPDATE payloads SET shared = -5",
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_base_makes_its_dependants_altered_and_no_other_call(step, damage):
    bodies, others = turns(5), turns(2)
    await step.note(*bodies, *others)
    await step.change((await step.rows())[2], DAMAGE[damage])
    own = b"" if damage == "removed" else "altered"
    assert await step.read() == [*bodies[:2], own, "altered", "altered", *others]


async def test_nothing_is_built_on_a_base_that_is_found_damaged(step):
    bodies = turns(4)
    await step.note(*bodies[:2])
    await step.change((await step.rows())[0], DAMAGE["cut short"])
    step.system.host.core.cache.conversations.forget(step.lease.delivery_id)
    await step.note(*bodies[2:])
    assert await step.read() == ["altered", "altered", *bodies[2:]]


async def test_erasure_removes_every_difference(step):
    system = step.system
    await system.add_worker(None, "audit")
    await system.set_rules({"retention_days": 0})
    await step.note(*turns(5))
    assert await step.worker.succeed(step.lease) == "ok"
    await until(lambda: system.events(step.run_id, "run.summarized"))
    assert await step.read() == step.sent
    change = await (await system.client("acme/admin")).erase(run_id=step.run_id, reason="Asked for.")
    await (await system.client("acme/admin2")).second(change, reason="Agreed.")
    assert await step.read() == [b""] * 5
    assert not await system.sql("SELECT FROM payloads WHERE chain = $1", step.run_id)
    assert not await system.sql("SELECT FROM deliveries WHERE bases IS NOT NULL")
    assert system.host.core.cache.conversations.size == 0


@pytest.mark.slow
async def test_a_chain_starts_afresh_at_the_bound_and_a_deeper_one_is_not_followed(step):
    start = noise(300)
    await step.note(*(call([start, str(it)]) for it in range(limits.REBUILD_ROWS + 10)))
    assert await step.read() == step.sent
    rows = await step.rows()
    first, second = [place for place, it in enumerate(rows) if it["base"] is None]
    assert first == 0 and 0.9 * limits.REBUILD_ROWS < second <= limits.REBUILD_ROWS

    # A sound difference in place of the whole payload, which joins the two chains.
    frame = differences.compress(step.sent[second - 1], step.sent[second])
    joining = "UPDATE payloads SET base = $3, shared = 0, body = $4"
    await step.change(rows[second], joining, rows[second - 1]["prefix"], frame)
    assert await step.read() == [*step.sent[:second], *["altered"] * (len(rows) - second)]


async def test_a_page_decompresses_each_row_once_and_ends_when_it_has_done_its_work(step, monkeypatch):
    await step.note(*turns(20), *turns(20))
    wanted = [(step.run_id, it) for it in await step.digests()]
    frames, decompress = [], differences.decompress
    monkeypatch.setattr(differences, "decompress", lambda *it: frames.append(it[1]) or decompress(*it))
    database = step.system.host.core.database

    assert [it.body for it in await rebuild(database, wanted[::-1])] == step.sent[::-1]
    assert len(frames) == len(set(frames)) == 38
    monkeypatch.setattr(limits, "REBUILD_BYTES", limits.MIB)
    assert 1 < len(await rebuild(database, wanted)) < 40
    assert await step.read() == step.sent
