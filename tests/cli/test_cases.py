"""Events, forms, amendments, undoing and child runs, with the command."""

import asyncio
import os
import shlex

import pytest

from foureyes import usd
from tests.cases.office import DETAILS, PAUSE, Claim, Skills, workflow
from tests.cases.test_amendments import amendable
from tests.cases.test_events import waiting
from tests.cases.test_undoing import NO_ADDRESS, shared
from tests.cli import shell

pytestmark = pytest.mark.slow

PAPER = """--input '{"text": "Here."}'"""


class Terminal:
    """Runs the command as one of acme's people, while the host goes on in this process."""

    def __init__(self, system):
        self.system, self.skills = system, Skills()

    async def _call(self, function, who, line, **options):
        key = {
            "FOUREYES_ADDRESS": self.system.host.address,
            "FOUREYES_TOKEN": await self.system.token(f"acme/{who}"),
        }
        return await asyncio.to_thread(function, line, env=os.environ | key, **options)

    async def run(self, line, who="maker", **options):
        return await self._call(shell.run, who, line, **options)

    async def said(self, line, who="maker", **options):
        return await self._call(shell.said, who, line, **options)

    async def answer(self, line, who="maker", **options):
        return await self._call(shell.answer, who, line, **options)

    async def refuses(self, line, status, cause, who="maker"):
        shell.assert_one_sentence(await self.run(line, who), status, cause)

    async def deploy(self, flow):
        self.skills.app.add_workflow(flow)
        await self.system.deploy(self.skills.app)

    async def start(self, **claim):
        request = shlex.quote(Claim(**claim).model_dump_json())
        return (await self.answer(f"submit case --input {request} --wait"))["run_id"]

    async def approval(self, run_id):
        """The command that approves the run's gate as it now stands."""
        await self.said(f"runs show {run_id} --wait")
        [gate] = await self.answer(f"gates list --run {run_id}")
        return f"gates approve {gate['gate_id']} --digest {gate['digest']} --reason Read"


@pytest.fixture
def cli(system):
    return Terminal(system)


async def test_send_says_whether_an_event_was_delivered_kept_late_or_a_repeat(cli, tmp_path):
    await cli.deploy(waiting(cli.skills))
    said = await cli.said("submit case --input {} --wait")
    [listed] = await cli.answer("runs list")
    run_id, until = listed["run_id"], listed["waits"][0]["until"][:19].replace("T", " ")
    assert f"paper: the event paper, until {until} UTC" in said
    assert f"Next: foureyes send paper --run {run_id} --input ''" in said
    assert "gate" not in said
    assert f"the event paper, until {until} UTC" in await cli.said("runs list")

    send = f"send paper --run {run_id} {PAPER}"
    assert f"was delivered to the run {run_id}" in await cli.said(f"{send} --key k")
    assert (await cli.said(f"{send} --key k")).startswith("Nothing changed.")
    assert "came late" in await cli.said(send)
    assert await cli.answer(send) == {"outcome": "late", "run_id": run_id, "is_repeat": False}

    (paper := tmp_path / "paper.json").write_text('{"text": "Early."}')
    assert "is kept" in await cli.said(f"send paper --reference case=18 --input @{paper} --key k")
    again = await cli.answer("send paper --reference case=18 --input @- --key k", input=paper.read_text())
    assert again == {"outcome": "kept", "run_id": None, "is_repeat": True}
    assert (await cli.answer(f"runs show {await cli.start(case='18')}"))["stop_reason"] == "completed"

    for words, status, cause in [
        (f"paper {PAPER}", 2, "in one way"),
        (f"paper --run {run_id} --reference case=17 {PAPER}", 2, "in one way"),
        (f"paper --run {run_id}", 2, "Give the event with --input"),
        (f"paper --run {run_id} --input Here", 2, "double quotes"),
        (f"paper --run {run_id} {PAPER} --key ''", 2, "--key is empty"),
        (f"paper --run {run_id} --input {{}}", 1, "schema"),
        (f"papers --run {run_id} {PAPER}", 1, "It has: paper"),
    ]:
        await cli.refuses(f"send {words}", status, cause)


async def test_an_amendment_says_whether_it_approved_and_the_next_approver_sees_both_plans(cli):
    await cli.deploy(amendable(cli.skills))
    run_id = await cli.start(amount=usd(9_000))
    approve = await cli.approval(run_id)
    for nothing in ("null", "''"):
        await cli.refuses(f"{approve} --amend {nothing}", 2, "--amend", "checker1")

    said = await cli.said(f"""{approve} --amend '{{"payee": "bob"}}'""", "checker1")
    assert said.startswith("You edited the plan, so you have not approved it. Someone else must.\n")
    lower = """--amend '{"amount": {"amount": "%d"}}'"""
    said = await cli.said(f"{await cli.approval(run_id)} {lower % 5_000}", "checker2")
    assert said.splitlines()[0].endswith("voids any earlier votes. The gate still waits for others.")

    now, _, before = (await cli.said("gates list", "checker3")).partition("amended by: acme/checker2")
    assert ("5000.00 USD" in now, "9000.00 USD" in before, "payee: ann" in before) == (True, True, True)
    assert "may be lowered: amount" in before
    approve = await cli.approval(run_id)
    unchanged = {"outcome": "unchanged", "digest": approve.split()[4], "is_approved": False}
    assert (await cli.answer(f"{approve} {lower % 5_000}", "checker2"))["amendment"] == unchanged
    amendment = (await cli.answer(f"{approve} {lower % 500}", "checker3"))["amendment"]
    assert (amendment["outcome"], amendment["is_approved"]) == ("lowered", True)
    await cli.said(f"runs watch {run_id}")
    assert cli.skills.done == ["pay bob 500"]


async def test_a_form_is_listed_shown_and_filled_in_by_whom_it_asks(cli):
    flow = workflow()
    flow.wait(DETAILS)
    flow.wait(PAUSE)
    await cli.deploy(flow)
    form = f"{(run_id := await cli.start())}.details.1"
    assert f"Next: foureyes forms show {form}" in await cli.said(f"runs show {run_id}")
    assert await cli.said("forms list --mine") == "No form is open for you.\n"
    assert "What did they say?" in await cli.said(f"forms list --mine --run {run_id}", "checker1")
    assert await cli.answer("forms list") == [await cli.answer(f"forms show {form}")]
    assert "not for acme/maker" in await cli.said(f"forms show {form}")
    assert f"foureyes forms fill {form}" in await cli.said(f"forms show {form}", "checker1")

    await cli.refuses(f"forms fill {form} {PAPER}", 1, "not for acme/maker")
    await cli.refuses(f"forms fill {form}", 2, "Give the answer", "checker1")
    said = await cli.said(f"forms fill {form} {PAPER}", "checker1")
    assert said.startswith("Your answer is recorded.")
    assert "pause: a timer, until" in said
    await cli.refuses(f"forms fill {form} {PAPER}", 1, "filled in already", "checker1")
    for gone in (form, "nonsense"):
        await cli.refuses(f"forms show {gone}", 1, "no open form")


async def test_the_approver_is_told_of_the_undo_which_a_settlement_can_start(cli):
    cli.skills.faults["blind"] = NO_ADDRESS
    await cli.deploy(shared(cli.skills, last="blind"))
    run_id = await cli.start()
    said = await cli.said("gates list", "checker1")
    assert "approval runs: pay, then book, then blind" in said
    assert "are undone, with no new vote" in said
    await cli.said(await cli.approval(run_id), "checker1")
    assert (await cli.answer(f"runs show {run_id} --wait"))["state"] == "blocked"
    settled = await cli.answer(f"dead-letters settle {run_id}.last.1 --not-applied --reason Seen", "operator")
    await cli.said(await cli.approval(settled["change"]["run_id"]), "operator2")
    assert (await cli.answer(f"runs watch {run_id}"))["stop_reason"] == "undone"
