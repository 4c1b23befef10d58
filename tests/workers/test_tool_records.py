"""A tool's start is on record before it runs. Its end is not waited for, and yet is never left out."""

from contextlib import suppress

import pytest

from foureyes import App, FoureyesError, StepContext, limits
from foureyes_host.commit.commits import Commit


def calling(results, ran):
    app = App()

    @app.tool
    async def look(ctx: StepContext, number: int) -> object:
        """Looks."""
        ran.append(number)
        return results[number]

    @app.skill(role="execute", tools=[look])
    async def careless(ctx: StepContext, text: str) -> str:
        for number in range(len(results)):
            with suppress(FoureyesError):
                await ctx.call(look, number=number)
        return "done"

    app.workflow("job", owner="tests").step(careless)
    return app


async def test_a_tools_end_shares_a_commit_with_the_next_tools_start(system, monkeypatch):
    commits, ran, conclude = [], [], Commit.conclude

    async def noting(commit):
        if notes := [
            it.event_type for _, it in commit.batch.ledger.entries if it.event_type.startswith("tool.")
        ]:
            commits.append((notes, len(ran)))
        await conclude(commit)

    monkeypatch.setattr(Commit, "conclude", noting)
    await system.deploy(calling(["a", "b", "c"], ran), without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "x")).result()
    both = ["tool.finished", "tool.started"]
    assert (run.output, commits) == ("done", [(both[1:], 0), (both, 1), (both, 2), (both[:1], 3)])


@pytest.mark.parametrize("later_calls", [0, 2])
async def test_a_step_does_not_go_on_once_a_tools_end_has_been_refused(system, later_calls):
    deep, ran = "x", []
    for _ in range(limits.JSON_DEPTH + 1):
        deep = [deep]
    await system.deploy(calling([deep, *["a"] * later_calls], ran), without=["audit"])
    run = await (await (await system.client("acme/maker")).submit("job", "x")).wait()
    [letter] = await (await system.client("acme/operator")).list_dead_letters()
    assert (run.state, ran) == ("blocked", [0]) and "nested more than" in letter.error
