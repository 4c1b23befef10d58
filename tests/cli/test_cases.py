"""Events, forms, amendments, undoing and child runs, with the command."""

import asyncio
import json
import os
import shlex

import pytest

from foureyes import ChildRun, usd
from foureyes.workflow.yaml_text import as_yaml
from tests.cases.office import DETAILS, PAPER, PAUSE, Claim, Skills, workflow
from tests.cases.test_amendments import amendable
from tests.cases.test_child_runs import inner, outer
from tests.cases.test_events import waiting
from tests.cases.test_undoing import NO_ADDRESS, shared
from tests.cli import shell
from tests.cli.doctoring import doctor_of

pytestmark = pytest.mark.slow

INPUT = """--input '{"text": "Here."}'"""


class Terminal:
    """Runs the command as one of acme's people, while the host goes on in this process."""

    def __init__(self, system):
        self.system, self.skills = system, Skills()

    async def environment(self, who="maker"):
        token = await self.system.token(f"acme/{who}")
        return os.environ | {"FOUREYES_ADDRESS": self.system.host.address, "FOUREYES_TOKEN": token}

    async def _call(self, function, who, line, **options):
        return await asyncio.to_thread(function, line, env=await self.environment(who), **options)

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

    async def approval(self, run_id, who="maker"):
        """The command that approves the run's gate as it now stands."""
        await self.said(f"runs show {run_id} --wait", who)
        [gate] = await self.answer(f"gates list --run {run_id}", who)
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

    send = f"send paper --run {run_id} {INPUT}"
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
        (f"paper {INPUT}", 2, "in one way"),
        (f"paper --run {run_id} --reference case=17 {INPUT}", 2, "in one way"),
        (f"paper --run {run_id}", 2, "Give the event with --input"),
        (f"paper --run {run_id} --input Here", 2, "double quotes"),
        (f"paper --run {run_id} {INPUT} --key ''", 2, "--key is empty"),
        (f"paper --run {run_id} --input {{}}", 1, "'text' is missing"),
        (f"papers --run {run_id} {INPUT}", 1, "It has: paper"),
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
    later = f"{await cli.start()}.details.1"
    assert [it["form_id"] for it in await cli.answer(f"forms list --after {form}")] == [later]
    assert "not for acme/maker" in await cli.said(f"forms show {form}")
    assert f"foureyes forms fill {form}" in await cli.said(f"forms show {form}", "checker1")

    await cli.refuses(f"forms fill {form} {INPUT}", 1, "not for acme/maker")
    await cli.refuses(f"forms fill {form}", 2, "Give the answer", "checker1")
    said = await cli.said(f"forms fill {form} {INPUT}", "checker1")
    assert said.startswith("Your answer is recorded.")
    assert "pause: a timer, until" in said
    await cli.refuses(f"forms fill {form} {INPUT}", 1, "filled in already", "checker1")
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


async def test_a_parent_is_held_back_until_its_child_is_published_and_then_names_its_run(cli, tmp_path):
    def saved(flow):
        (path := tmp_path / f"{flow.name}.yaml").write_text(as_yaml(flow.definition()))
        return path

    async def publish(*files, status):
        done = await cli.run(f"workflows publish {' '.join(map(str, files))} --json", "admin")
        assert (done.returncode, bool(done.stdout)) == (status, True), done.stderr
        return {it["name"]: it for it in json.loads(done.stdout)}, done.stderr

    async def agree(proposal):
        await cli.said(await cli.approval(proposal["change"]["run_id"], "admin2"), "admin2")

    (other := workflow("other")).step(cli.skills.echo)
    await cli.deploy(other)
    (top := workflow("top")).wait(ChildRun("case"))
    top, parent, child = saved(top), saved(outer(cli.skills)), saved(inner(cli.skills))
    assert "checks it against inner" in await cli.said(f"workflows validate {parent}")
    first, error = await publish(top, parent, child, status=1)
    assert error.startswith("Not proposed yet: case, top. Once a second administrator has decided on inner,")
    assert [(name, it["waits_for"]) for name, it in first.items()] == [
        ("inner", {}),
        ("case", {"inner": first["inner"]["change"]}),
        ("top", {"case": None}),
    ]
    await agree(first["inner"])
    second, _ = await publish(parent, child, status=0)
    await agree(second["case"])
    again, _ = await publish(parent, status=0)
    published = await cli.answer("workflows show case")
    assert second["case"]["version"] == again["case"]["version"] == published["version"]

    newer, _ = await publish(saved(inner(cli.skills, quorum=2)), status=0)
    held = await cli.run(f"workflows publish {parent}", "admin")
    assert (held.returncode, f"gates list --run {newer['inner']['change']['run_id']}" in held.stdout) == (
        1,
        True,
    )

    said = await cli.said(f"runs show {(run_id := await cli.start())}")
    [child_run] = await cli.answer("runs list --workflow inner")
    assert f"inner: the child run {child_run['run_id']}, of inner" in said
    assert f"parent: the run {run_id}, at inner" in await cli.said(f"runs show {child_run['run_id']}")
    assert f"the child run {child_run['run_id']}" in await cli.said("runs list --workflow case")


async def test_a_batch_says_what_each_run_waits_for(cli, tmp_path):
    (flow := workflow(input=str, references={})).wait(PAUSE)
    await cli.deploy(flow)
    (rows := tmp_path / "rows.csv").write_text("text\none\ntwo\n")
    assert (await cli.said(f"submit case --batch {rows} --column text --wait")).count("a timer, until") == 2


async def test_each_kind_of_wait_is_shown_and_drawn_and_the_doctor_looks_past_it(cli):
    flow = waiting(cli.skills, branch=False)
    flow.wait(DETAILS)
    flow.wait(PAUSE)
    cli.skills.app.add_workflow(flow)
    await cli.system.publish(cli.skills.app)
    run_id = await cli.start()
    shown, drawn = await cli.said("workflows show case"), await cli.said("workflows show case --mermaid")
    assert [f"kind: {it}" in shown for it in ("event", "form", "timer")] == [True] * 3
    assert "waits for the event paper" in drawn
    found = (await doctor_of(cli.system)).said("broken", "workers")
    assert [it for it in found if "the step 'read' needs" in it and f"affects the run {run_id}" in it]


async def test_watch_says_what_is_awaited_and_verify_counts_an_effect_that_needs_no_approval(cli, tmp_path):
    flow = workflow()
    flow.wait(PAPER)
    flow.step(cli.skills.notify, sees=[flow.request], needs_approval=False)
    await cli.deploy(flow)
    run_id = await cli.start()
    watch = await asyncio.create_subprocess_exec(
        *shell.COMMAND, "runs", "watch", run_id, env=await cli.environment(), stdout=asyncio.subprocess.PIPE
    )
    try:
        await watch.stdout.readuntil(b"waits for the event paper, until")
    finally:
        await cli.said(f"send paper --run {run_id} {INPUT}")
        await watch.communicate()

    await cli.said(f"audit export -o {tmp_path}/all.zip", "auditor")
    verify = f"verify {tmp_path}/all.zip --key {cli.system.witness}/witness.pub"
    verdict = await cli.answer(verify)
    assert (verdict["without_approval"], verdict["failed"]) == (1, 0)
    assert "1 defined to need no approval" in await cli.said(verify)
