"""Runs that grow, through a real host and real workers."""

import asyncio
from collections import Counter

import pytest

from foureyes import App, Bounds, StepContext, StepFailed
from foureyes.net import wire
from foureyes_protos import workers_pb2 as pb
from tests.support.payments import QUICK, echo
from tests.support.system import until


class Tree:
    """`root` spawns a `branch` for each item of the request, and so does each branch that is a list."""

    def __init__(self, bounds=None, **options):
        self.broken = set()
        self.app = app = App()

        @app.skill(role="execute", spawns=["self"])
        async def branch(ctx: StepContext, item: list | str) -> str:
            if isinstance(item, list):
                for each in item:
                    ctx.spawn(branch, each)
                return "fork"
            if item in self.broken:
                raise StepFailed(f"{item} is broken")
            return item

        @app.skill(role="triage", spawns=[branch])
        async def root(ctx: StepContext, items: list) -> str:
            for each in items:
                ctx.spawn(branch, each)
            if "root" in self.broken and ctx.attempt == 1:
                raise RuntimeError("after spawning")
            return "root"

        @app.skill(role="triage")
        async def gather(ctx: StepContext, found: list[str]) -> dict:
            return {"found": sorted(found), "unresolved": [[it.input, it.error] for it in ctx.unresolved]}

        flow = app.workflow("tree", owner="tests", input=list, bounds=bounds)
        grown = flow.step(root, retry=QUICK, **options)
        flow.step(gather, sees=[grown.spawned()])


async def grow(system, tree, items, *, without=()):
    await system.deploy(tree.app, without=without)
    return await (await system.client("acme/maker")).submit("tree", items)


async def steps_of(run):
    return (await run.client.get_run(run.run_id)).steps


async def test_a_join_waits_for_all_descendants_and_each_is_recorded_like_any_step(system):
    run = await grow(system, Tree(), ["a", ["b", ["c"]]])
    assert (await run.result()).output == {"found": ["a", "b", "c", "fork", "fork"], "unresolved": []}

    steps = await steps_of(run)
    names = {it.id: it.name for it in steps}
    assert [(it.name, names.get(it.parent)) for it in steps] == [
        ("root", None),
        *[("branch-2", "root"), ("branch-3", "root")],
        *[("branch-4", "branch-3"), ("branch-5", "branch-3"), ("branch-6", "branch-5")],
        ("gather", None),
    ]
    [summary] = await until(lambda: system.events(run.run_id, "run.summarized"))
    assert summary.data["intact"]
    records = await system.records(run.run_id)
    for id in names:
        own = [it.event_type for it in records if it.data.get("step") == id]
        assert own == ["step.scheduled", "step.claimed", "step.completed"]


async def test_an_attempt_that_fails_adds_nothing(system):
    tree = Tree()
    tree.broken.add("root")
    run = await grow(system, tree, ["a", "b"])
    assert (await run.result()).output["found"] == ["a", "b"]
    assert [it.attempts for it in await steps_of(run)] == [2, 1, 1, 1]


def outcome(lease, *spawns):
    body = pb.Outcome(output=b'"root"', spawns=spawns).SerializeToString()
    return pb.Result(lease=lease, reply=pb.Message(content_type=wire.OUTCOME, body=body))


def spawn(skill="branch", role="execute", version=1, input=b'"x"', **edges):
    return pb.Outcome.Spawn(role=role, skill=skill, version=version, input=input, **edges)


async def test_steps_are_added_once_whichever_attempts_report_and_however_often(system):
    run = await grow(system, Tree(), [], without=["triage", "execute"])
    worker = await system.raw_worker("triage", "root")
    lost = await worker.take()
    await system.host.skip(seconds=601)
    lease = await worker.take()

    reports = [outcome(it, spawn()) for it in (lost, lease, lease, lost)]
    assert [await worker.do(result=it) for it in reports] == ["lease_lost", "ok", "ok", "lease_lost"]
    assert [(it.name, it.state) for it in await steps_of(run)] == [
        ("root", "joining"),
        ("branch-2", "queued"),
    ]


REFUSED = {
    "make the cycle branch #1 -> branch #2 -> branch #1": [spawn(after=[1]), spawn(sees=[0])],
    "make the cycle branch #1 -> branch #1": [spawn(after=[0])],
    "names a step that this result does not spawn": [spawn(after=[7])],
    "over the fan-out limit of 3": [spawn()] * 4,
    "does not let 'root' spawn version 1 of 'gather'": [spawn(), spawn("gather", "triage")],
    "does not let 'root' spawn version 2 of 'branch'": [spawn(version=2)],
    "'pay' is an effect, which runs only behind the gate 'check'": [spawn("pay", "apply")],
    "input is not valid JSON": [spawn(input=b"{")],
}


@pytest.mark.parametrize("cause", REFUSED)
async def test_an_addition_that_breaks_a_rule_is_refused_whole(system, cause):
    tree = Tree(Bounds(fan_out=3))
    [flow] = tree.app.workflows
    flow.gate("check", subject=flow.request, group="risk")
    flow.step(tree.app.effect(name="pay")(echo))
    run = await grow(system, tree, [], without=["triage", "execute", "apply", "audit"])
    worker = await system.raw_worker("triage", "root")
    await worker.do(result=outcome(await worker.take(), *REFUSED[cause]))

    assert (await run.wait()).state == "blocked"
    assert [(it.name, it.state) for it in await steps_of(run)] == [("root", "dead")]
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert cause in dead.error


async def test_children_cannot_go_past_the_depth_limit(system):
    run = await grow(system, Tree(Bounds(depth=2)), [[["too deep"]]])
    assert (await run.wait()).state == "blocked"
    [dead] = await (await system.client("acme/operator")).list_dead_letters()
    assert (dead.cause, "depth limit of 2" in dead.error) == ("spawn_refused", True)


async def test_children_count_against_the_bound_on_steps(system):
    run = await grow(system, Tree(Bounds(steps=4)), ["a", ["b", "c"]])
    assert (await run.result()).stop_reason == "max_steps"
    assert len(await steps_of(run)) == 3


async def test_a_dead_child_holds_up_the_join_until_it_is_redriven(system):
    tree = Tree()
    tree.broken.add("b")
    run = await grow(system, tree, ["a", ["b"]])
    assert (await run.wait()).state == "blocked"

    tree.broken.clear()
    operator = await system.client("acme/operator")
    [dead] = await operator.list_dead_letters()
    await operator.redrive(dead.id)
    assert (await run.result()).output == {"found": ["a", "b", "fork"], "unresolved": []}


async def test_a_join_that_may_go_on_without_a_dead_child_is_told_of_it(system):
    tree = Tree(on_dead_child="continue")
    tree.broken.add("b")
    run = await grow(system, tree, ["a", ["b"]])
    assert (await run.result()).output == {"found": ["a", "fork"], "unresolved": [["b", "b is broken"]]}
    assert Counter(it.state for it in await steps_of(run)) == {"done": 4, "unresolved": 1}
    assert await (await system.client("acme/operator")).list_dead_letters() == []


async def test_edges_among_children_order_them_and_pass_on_their_outputs(system):
    app, ran = App(), []

    @app.skill(role="execute")
    async def word(ctx: StepContext, text: str) -> str:
        await asyncio.sleep(0.2 if text == "slow" else 0)
        ran.append(text)
        return text

    @app.skill(role="execute")
    async def joined(ctx: StepContext, glue: str, first: str, second: str) -> list[str]:
        return [first, glue, second]

    @app.skill(role="triage", spawns=[word, joined])
    async def root(ctx: StepContext) -> None:
        late, slow = ctx.spawn(word, "late"), ctx.spawn(word, "slow")
        ctx.add_edge(slow, late)
        ctx.spawn(joined, "and", sees=[slow, late])

    @app.skill(role="triage")
    async def last(ctx: StepContext, lists: list[list[str]]) -> list[str]:
        return lists[0]

    flow = app.workflow("job", owner="tests")
    flow.step(last, sees=[flow.step(root).spawned(type=list)])
    await system.deploy(app)
    run = await (await system.client("acme/maker")).submit("job", "go")
    assert ((await run.result()).output, ran) == (["slow", "and", "late"], ["slow", "late"])


@pytest.mark.long
async def test_cancelling_5000_spawned_steps_goes_in_batches_and_leaves_none(system):
    """A12."""
    run = await grow(system, Tree(), [str(it) for it in range(5000)], without=["execute", "audit"])
    worker = await system.raw_worker("execute", "branch")
    lease = await worker.take()

    await (await system.client("acme/operator")).cancel(run.run_id, reason="It has run away.")
    assert (await run.result()).stop_reason == "cancelled"
    assert await worker.succeed(lease) == "lease_lost"
    assert Counter(it.state for it in await steps_of(run)) == {"cancelled": 5001}
    assert [it.attempts for it in await steps_of(run) if it.id == lease.delivery_id] == [1]
    assert (
        await system.sql("SELECT FROM deliveries WHERE run_id IS NOT NULL UNION ALL SELECT FROM timers") == []
    )
    transactions = await system.sql("SELECT count(*) FROM steps GROUP BY xmin::text")
    assert max(count for (count,) in transactions) <= 501
