"""What a fork keeps, on its run's version and on the current one, and what cannot be forked."""

import re
from types import SimpleNamespace

import pytest

from foureyes import (
    App,
    Bounds,
    Conflict,
    Definition,
    File,
    InvalidInput,
    NotFound,
    Retry,
    StepContext,
    StepFailed,
    limits,
    usd,
)
from tests.cases.office import PAPER, PAUSE, Claim, workflow
from tests.forks.desk import paying


class Writers:
    """`ran` lists the steps that ran. `finish` fails for as long as its prompt is `bad`."""

    def __init__(self):
        app = self.app = App()
        self.ran = []

        @app.skill(role="execute")
        async def leaf(ctx: StepContext, number: int) -> int:
            self.ran.append("leaf")
            return number * 10

        @app.skill(role="execute", spawns=[leaf])
        async def split(ctx: StepContext, claim: Claim) -> None:
            for number in range(3):
                ctx.spawn(leaf, number)

        @app.skill(role="execute")
        async def count(ctx: StepContext, claim: Claim) -> int:
            self.ran.append("count")
            return ctx.round

        @app.skill(role="execute")
        async def finish(ctx: StepContext, numbers: list[int]) -> list[int]:
            if ctx.prompt == "bad":
                raise StepFailed("That makes no sense.")
            return numbers

        @app.skill(role="execute")
        async def save(ctx: StepContext, claim: Claim) -> File:
            return await ctx.save("note.txt", claim.payee.encode())

        @app.skill(role="execute")
        async def read(ctx: StepContext, file: File) -> str:
            return (await ctx.read(file)).decode()

        self.split, self.count, self.finish, self.save, self.read = split, count, finish, save, read


def edited(flow, node, **fields):
    """The workflow, with these fields of the node at this place replaced."""
    data = flow.definition().model_dump(mode="json")
    data["nodes"][node] |= fields
    return SimpleNamespace(name=flow.name, definition=lambda: Definition.from_data(data))


@pytest.fixture
def writers():
    return Writers()


@pytest.fixture
def foureyes_app(skills, writers):
    skills.app.include(writers.app)
    return skills.app


async def test_a_dead_letter_is_forked_to_the_mended_prompt_and_keeps_what_was_spawned(desk, writers):
    def version(prompt):
        flow = workflow()
        split = flow.step(writers.split)
        flow.step(writers.finish, sees=[split.spawned()], retry=Retry(attempts=1))
        return edited(flow, 1, prompt=prompt)

    first = await desk.start(version("bad"))
    await desk.publish(version("good"))
    own = await desk.fork()
    assert (own.state, own.version, desk.preview.cancels) == ("blocked", first.version, True)
    await desk.fork(current=True)
    stop_reason, output = await desk.ending()
    assert (stop_reason, sorted(output), writers.ran) == ("completed", [0, 10, 20], ["leaf"] * 3)
    assert await desk.operator.list_dead_letters() == []
    assert {it.kept_from.partition(".")[0] for it in (await desk.rest()).steps[:-1]} == {first.run_id}


async def test_rounds_are_kept_in_order_and_a_loop_that_would_go_on_is_done_again(desk, writers):
    def version(rounds):
        flow = workflow()
        count = flow.step(writers.count)
        flow.loop(count, to=count, when=f"count < {rounds}", max_rounds=5)
        flow.step(writers.finish, sees=[count.all()])
        return flow

    await desk.start(version(3))
    await desk.fork("finish")
    assert (await desk.ending(), len(writers.ran)) == (("completed", [1, 2, 3]), 3)
    await desk.publish(version(4))
    await desk.fork("finish", current=True)
    assert (await desk.ending(), desk.preview.kept) == (("completed", [1, 2, 3, 4]), ())


async def test_a_wait_that_was_over_is_kept_and_one_that_expired_begins_again(desk, skills):
    flow = workflow()
    flow.wait(PAUSE)
    flow.wait(PAPER)
    await desk.start(flow)
    await desk.local.advance(days=15)
    assert (await desk.ending())[0] == "expired"
    fork = await desk.fork()
    assert (desk.preview.kept, [it.kind for it in fork.waits]) == (("pause",), ["event"])


@pytest.mark.long
async def test_conditions_are_tried_again_and_a_new_step_is_never_passed_over(desk, skills):
    def version(limit, *, is_stopped=False):
        flow = workflow()
        draft = flow.step(skills.draft)
        if is_stopped:
            flow.stop("too_small", after=draft, when="draft.payee == 'ann'")
        extra = flow.step(skills.draft, name="extra", when=f"draft.payee == '{limit}'")
        plain = flow.step(skills.draft, name="plain", after=draft)
        flow.step(skills.draft, name="join", after=[extra, plain], sees=[draft])
        flow.step(skills.echo)
        return flow

    await desk.start(version("bob"))
    await desk.fork("echo")
    assert desk.preview.kept == ("draft", "plain", "join")
    assert "would end at once, as completed" in await desk.refusal()
    await desk.publish(version("ann"))
    await desk.fork("echo", current=True)
    assert (desk.preview.kept, desk.preview.redone) == (("draft", "plain"), ("extra", "join", "echo"))
    await desk.ending()
    await desk.publish(version("ann", is_stopped=True))
    assert "would end at once, as too small" in await desk.refusal("echo", current=True)


@pytest.mark.long
async def test_what_does_not_fit_the_current_version_is_refused_by_name(desk, skills):
    await desk.start(paying(skills))
    schema = Claim.model_json_schema() | {"required": ["iban"]}
    await desk.publish(edited(paying(skills), 0, output_schema=schema))
    assert "The output of 'draft' does not fit" in await desk.refusal("check", current=True)
    await desk.publish(flow := _one_step(skills, input=str))
    assert "has no step 'check'. It has: echo" in await desk.refusal(
        "check", error=InvalidInput, current=True
    )
    assert "request does not fit" in await desk.refusal("echo", current=True)
    await desk.client("admin").retire_workflow(flow.name)
    assert "has been retired" in await desk.refusal()


def _one_step(skills, **options):
    flow = workflow(references={}, **options)
    flow.step(skills.echo)
    return flow


async def test_an_old_version_with_a_weaker_gate_is_not_a_way_back(desk, skills):
    await desk.start(paying(skills))
    await desk.publish(paying(skills, tiers={usd(10_000): 2}))
    assert re.search("on the current version.*is weaker than", await desk.refusal())


async def test_kept_steps_count_towards_the_bounds(desk, skills):
    await desk.start(paying(skills))
    await desk.publish(paying(skills, bounds=Bounds(steps=1)))
    assert "would end at once, as max steps" in await desk.refusal(current=True)


@pytest.mark.long
async def test_a_fork_has_its_runs_files_and_references_and_is_erased_with_it(desk, writers):
    flow = workflow()
    flow.step(writers.save)
    flow.step(writers.read)
    flow.wait(PAPER)
    await desk.publish(flow)
    first = await desk.maker.submit("case", Claim(), references=["customer=9"])
    await first.wait()
    fork = await desk.fork("read", first.run_id)
    assert (await desk.maker.get_step(f"{fork.run_id}.read.1")).records[-1].payload == "ann"
    assert len(await desk.maker.list_runs(reference="customer=9")) == 2
    with pytest.raises(Conflict, match=f"{fork.run_id} has yet to finish"):
        await desk.erase(run_id=first.run_id)
    await desk.operator.cancel(fork.run_id, reason="Enough.")
    await desk.erase(run_id=first.run_id)
    assert (await desk.rest()).is_erased and "has been erased" in await desk.refusal("read")


@pytest.mark.long
async def test_an_effect_that_was_erased_cannot_be_shown_and_so_is_not_repeated(desk, skills):
    first = await desk.start(paying(skills), amount=usd(50))
    fork = await desk.fork("draft")
    await desk.vote()
    await desk.ending()
    await desk.erase(run_id=fork.run_id)
    assert not (await desk.rest(first.run_id)).is_erased
    assert "no approver could be shown it" in await desk.refusal("draft", first.run_id)


@pytest.mark.long
async def test_a_run_is_neither_aged_nor_archived_under_an_open_fork_and_is_not_forked_after(desk, skills):
    flow = paying(skills)
    flow.step(skills.echo)
    flow.wait(PAPER)
    first = await desk.start(flow, amount=usd(50))
    fork = await desk.fork("echo")
    await desk.local.set_rules({"archive_after": "1d", "erase_after": "1d", "retention_days": 0})
    await desk.local.advance(days=3)
    kept = await desk.maker.get_run(first.run_id)
    assert not (kept.archive or kept.is_erased)
    await desk.local.set_rules({"erase_after": None})
    await desk.operator.cancel(fork.run_id, reason="Enough.")
    await desk.local.advance(days=3)
    assert "is archived" in await desk.refusal("echo", first.run_id)
    assert (await desk.maker.get_run(first.run_id)).forks == (fork.run_id,)
    assert (await desk.maker.get_run(fork.run_id)).steps[0].kept_from == f"{first.run_id}.draft.1"
    await desk.auditor.export(desk.folder / "live.zip", live=True)
    verdict = desk.verify("live.zip", archives=desk.local.archive_place)
    assert (verdict.failures, verdict.cautions) == ([], [])


async def test_a_key_gives_the_same_fork_again(desk, skills):
    first = await desk.start(paying(skills))
    fork = await desk.fork(key="monday")
    await desk.operator.cancel(fork.run_id, reason="Enough.")
    again = await desk.client("operator2").fork(first.run_id, reason="Again.", key="monday")
    assert (again.run_id, bool(again.unchanged)) == (fork.run_id, True)
    assert (await desk.operator.preview_fork(first.run_id, key="monday")).fork_id == fork.run_id
    assert "Use another" in await desk.refusal("draft", first.run_id, key="monday")
    assert (await desk.fork(run_id=fork.run_id, key="monday")).forked_from == fork.run_id


async def test_the_hosts_own_runs_and_bad_requests_are_refused(desk, skills, monkeypatch):
    first = await desk.start(paying(skills), amount=usd(50))
    await desk.fork("draft")
    await desk.vote(choice="reject")
    monkeypatch.setattr(limits, "FORKS", 1)
    assert "has 1 forks already" in await desk.refusal("draft")
    rollback = await desk.operator.roll_back(first.run_id, reason="Wrong.")
    assert "The host defines 'rollback'" in await desk.refusal(run_id=rollback.run_id)
    [change, *_] = await desk.client("admin").list_runs(workflow="change")
    for client, run_id in (
        (desk.operator, change.run_id),
        (desk.operator, "x\0"),
        (desk.local.client("globex/operator"), first.run_id),
    ):
        with pytest.raises(NotFound):
            await client.fork(run_id, reason="Again.")
    for bad in ({"reason": " "}, {"reason": "Again.", "key": "k" * 161}):
        with pytest.raises(InvalidInput):
            await desk.operator.fork(first.run_id, **bad)
