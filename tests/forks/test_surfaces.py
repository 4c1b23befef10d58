"""Forking with the command, over HTTP and in the console, on real hosts."""

import asyncio

import pytest

from foureyes import Conflict, usd
from tests.api.conftest import api, http  # noqa: F401
from tests.cli.test_cases import Terminal
from tests.console.cases import Cases, is_inert
from tests.console.conftest import console, console_settings, host_settings, visitor  # noqa: F401
from tests.forks.desk import paying
from tests.support.console import soup, words

pytestmark = pytest.mark.slow

WHY = {"reason": "Mended."}


@pytest.fixture
async def paid(system):
    """A run that needed nobody, and has applied its effects."""
    await (cases := Cases(system)).deploy("refund")
    await cases.start("refund", amount=usd(50))
    return cases.run.run_id


async def test_the_command_previews_a_fork_makes_it_once_and_shows_the_link(system):
    await (cli := Terminal(system)).deploy(paying(cli.skills))
    first = await cli.start(amount=usd(50))
    fork = f"runs fork {first} --from-step judge"
    said = await cli.said(f"{fork} --preview", "operator")
    assert "keep: draft" in said and f"repeat, if a person approves: {first}.pay.1" in said
    assert (await cli.answer(f"{fork} --preview", "operator"))["redone"] == ["judge", "check", "pay"]
    await cli.refuses(fork, 2, "--reason", "operator")
    await cli.refuses(f"runs fork {first} --preview", 1, "would end at once", "operator")
    made = await cli.answer(f"{fork} --current --key k --reason Mended --wait", "operator")
    assert (made["state"], made["forked_from"], made["unchanged"]) == ("waiting", first, None)
    again = await cli.said(f"{fork} --key k --reason Mended", "operator")
    assert again.startswith("Nothing changed.") and f"{first}.draft.1" in again
    assert f"forks: {made['run_id']}" in await cli.said(f"runs show {first}")
    gate = await cli.said("gates list", "checker1")
    assert "result: pay ann 50" in gate and "This could repeat it" in gate


async def test_over_http_a_key_makes_one_fork(paid, http):  # noqa: F811
    operator = await http("operator")
    preview = await operator.get(f"/v1/runs/{paid}/fork-preview", params={"from_step": "judge"})
    assert preview.json()["kept"] == ["plan"]
    call = {"json": WHY | {"from_step": "check"}, "headers": {"Idempotency-Key": "k"}}
    made, again = [(await operator.post(f"/v1/runs/{paid}/forks", **call)).json() for _ in range(2)]
    assert (made["forked_from"], made["unchanged"], again["run_id"]) == (paid, None, made["run_id"])
    await operator.get(f"/v1/runs/{made['run_id']}", params={"wait": 30})
    [gate] = (await operator.get("/v1/gates")).json()["items"]
    assert [it["skill"] for it in gate["earlier"]] == ["pay", "book", "blind"]
    assert (await operator.post(f"/v1/runs/{paid}/forks", json=WHY)).status_code == 409


async def test_the_console_starts_only_the_fork_that_it_has_shown_and_only_once(system, paid, visitor):  # noqa: F811
    operator, page = await visitor("acme/operator"), f"/t/acme/runs/{paid}"
    assert "It cannot go on from where it stopped" in words(await operator.get(f"{page}/fork"))
    shown = await operator.get(f"{page}/fork?step=check")
    assert "It could apply again what has been applied: pay , book , blind" in words(shown)
    action, form = (
        f"{page}/fork/start",
        {it["name"]: it["value"] for it in soup(shown).select("main [type=hidden]")},
    )
    changed = await operator.post(action, data=form | WHY | {"step": "plan"})
    assert "nothing was started" in words(changed) and "Mended." in changed.text
    made, again = [await operator.post(action, data=form | WHY | {"step": "check"}) for _ in range(2)]
    assert made.url == again.url and "made this fork already" in again.text
    assert f"A fork of the run {paid}" in words(made)
    fork = made.url.path.rpartition("/")[2]
    assert f"It has been run again, as the fork {fork}" in words(await operator.get(page))
    assert "This step did not run here" in words(await operator.get(f"/t/acme/steps/{fork}.plan.1"))
    await (await system.client("acme/maker")).wait(fork)
    checker = await visitor("acme/checker1")
    gate = await checker.get(f"/t/acme/gates/{fork}.check.1")
    assert "This has been done before" in words(gate) and "No person approved it" in words(gate)
    assert is_inert(gate) and "Run it again" not in words(await checker.get(page))


async def test_two_hosts_make_one_fork_between_them(system, paid):
    hosts = [system.host, await system.add_host()]
    operators = [await system.client("acme/operator", host=it) for it in hosts]

    async def race(run_ids, **options):
        tries = (
            it.fork(id, from_step="plan", **WHY, **options) for it, id in zip(operators, run_ids, strict=True)
        )
        return await asyncio.gather(*tries, return_exceptions=True)

    [fork] = {it.run_id for it in await race([paid, paid], key="k")}
    await operators[0].cancel(fork, **WHY)
    assert sorted(isinstance(it, Conflict) for it in await race([paid, fork])) == [False, True]
