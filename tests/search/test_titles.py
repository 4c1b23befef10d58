"""A run's title is made from its data whenever it is read."""

import pytest

from foureyes import App, InvalidInput, limits, load_workflow
from foureyes.workflow.yaml_text import as_yaml
from foureyes_examples.samples import app as samples
from tests.search.conftest import limits_app, open_branch
from tests.support.payments import gate_of, settled, vote
from tests.support.system import until

CARD = "4111 1111 1111 1111"


@pytest.mark.parametrize(
    ("title", "cause"),
    [
        ("{triage.account}", "reads 'triage', which is not one of: request, read, plan, apply"),
        ("{check.outcome}", "reads 'check'"),
        ("{plan.acount}", "'plan' has only: account, new"),
        ("{request.account}", "'request' has no fields"),
        ("{plan.account", "brace with no partner"),
        ("{}", "only a field"),
        ("{plan.new:>10}", "only a field"),
        ("{plan.new!r}", "only a field"),
        ("{plan[0]}", "only a field"),
        ("one\ntwo", "one line"),
        (" ", "one line"),
        ("x" * (limits.TITLE_CHARS + 1), f"at most {limits.TITLE_CHARS} characters"),
        (["x"] * (limits.TITLES + 1), f"at most {limits.TITLES} items"),
    ],
)
def test_a_title_is_checked_with_its_workflow(title, cause):
    with pytest.raises(InvalidInput, match=cause):
        limits_app(title).definitions()


def test_titles_read_only_a_few_steps():
    async def echo(ctx, text: str) -> str:
        return text

    app = App()
    skill, names = app.skill(role="triage")(echo), [f"s{it}" for it in range(limits.TITLES + 1)]
    flow = app.workflow("long", owner="tests", title=" ".join(f"{{{it}}}" for it in names))
    for name in names:
        flow.step(skill, name=name)
    with pytest.raises(InvalidInput, match=f"at most {limits.TITLES} steps"):
        app.definitions()


def test_a_file_takes_one_title_or_several_and_a_workflow_with_none_does_not_mention_it(tmp_path):
    plain, path = limits_app(()).definitions()[0], tmp_path / "flow.yaml"
    assert b'"title":[' not in plain.canonical()
    for text, title in [
        ("Account {read.account}", "Account {read.account}"),
        ("['{request}', b]", ["{request}", "b"]),
    ]:
        path.write_text(f"title: {text}\n{as_yaml(plain)}")
        assert load_workflow(path) == limits_app(title).definitions()[0]
    for text, cause in [("{request: a}", "put quotes around"), ("An {apple}", "reads 'apple'")]:
        path.write_text(f"title: {text}\n{as_yaml(plain)}")
        with pytest.raises(InvalidInput, match=f"{cause}.*flow.yaml:1"):
            load_workflow(path)


def test_every_sample_has_a_title():
    assert [it.name for it in samples.definitions() if not it.title] == []


async def test_a_title_follows_rounds_and_amendments_on_the_run_its_gate_and_what_follows_from_it(branch):
    system, maker, run = branch.system, branch.maker, await branch.ask("12345 50000")

    async def shown():
        listed, gate = await branch.titles(), await gate_of(system, run)
        [waiting] = await (await system.client("acme/checker3")).inbox()
        assert (await maker.get_run(run.run_id)).title == listed[run.run_id] == gate.title == waiting.title
        return gate

    gate = await shown()
    assert gate.title == "Account 12345: limit to 50,000.00 USD"
    await vote(system, "acme/checker2", gate, "request_changes")
    await settled(system, run)
    gate = await shown()
    assert gate.title == "Account 12345: limit to 25,000.00 USD"
    lower = {"new": {"amount": "900.00", "currency": "USD"}}
    checker = await system.client("acme/checker1")
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Less.", amend=lower)
    await settled(system, run)
    rollback = await branch.rolled_back(run)
    fork = await branch.operator.fork(run.run_id, from_step="plan", reason="Again.")
    await settled(system, fork)

    assert await branch.titles() == {
        run.run_id: "Account 12345: limit to 900.00 USD",
        rollback.run_id: "Undo: Account 12345: limit to 900.00 USD",
        fork.run_id: "Account 12345: limit to 50,000.00 USD",
    }
    assert [(it.forked_from, it.rolled_back_by) for it in await maker.list_runs()] == [
        (run.run_id, None),
        (None, None),
        (None, rollback.run_id),
    ]
    assert set((await branch.titles(titles=False)).values()) == {None}
    assert not any(b"Account 12345" in it.line for it in await system.log())


async def test_what_has_no_title_of_its_own_still_says_what_it_is_about(branch):
    system, operator = branch.system, branch.operator
    chat, dead = await branch.ask("Good\n  morning " + "to you " * 50), await branch.ask("777 0")
    parent = await branch.ask("888 100", "case")
    [child] = await until(lambda: branch.maker.list_runs(workflow="limit-change", state="waiting"))
    [letter] = await operator.list_dead_letters()
    output = {"account": "777", "new": {"amount": "1.00", "currency": "USD"}}
    override = await operator.override(letter.id, output, reason="By hand.")
    admin = await system.client("acme/admin")
    proposal = await admin.set_rules({"retention_days": 9})

    titles = await branch.titles()
    assert titles.pop(chat.run_id) == ("Good morning " + "to you " * 50)[: limits.TITLE_CHARS] + "…"
    assert titles.pop(override.run_id).endswith("by hand: Account 777")
    assert titles == {
        dead.run_id: "Account 777",
        parent.run_id: "888 100",
        child.run_id: "Account 888: limit to 100.00 USD",
    }
    assert child.parent.startswith(parent.run_id)
    assert (letter.workflow, letter.title) == ("limit-change", "Account 777")
    assert "rules" in (await branch.titles(admin))[proposal.run_id]


async def test_a_large_payload_is_not_read_for_a_title(branch):
    large = await branch.ask("12345 5 " + "x" * limits.TITLE_SOURCE_BYTES)
    chat = await branch.ask("Hello there " + "x" * limits.TITLE_SOURCE_BYTES)
    assert await branch.titles() == {large.run_id: "Account 12345: limit to 5.00 USD", chat.run_id: None}


@pytest.mark.parametrize("title", ["{read.holder} asks: {read}"])
async def test_a_title_is_masked_like_its_data_and_revealing_it_is_recorded(branch):
    system, run = branch.system, await branch.ask("ada@example.com 5 Ada")
    cut_in_a_card = await branch.ask("x" * (limits.TITLE_CHARS - 12) + f" {CARD}", "case")
    rollback = await branch.rolled_back(await branch.approved(run))
    masked = "[masked] asks: account: [e-mail], amount: 5, holder: [masked]"
    whole = "Ada asks: account: ada@example.com, amount: 5, holder: Ada"

    titles = await branch.titles()
    assert (titles[run.run_id], titles[rollback.run_id]) == (masked, f"Undo: {masked}")
    assert "4111" not in titles[cut_in_a_card.run_id]
    assert (await branch.maker.list_runs(workflow="rollback"))[0].is_masked

    token = await system.new_key("acme/examiner", ["auditor", "unmask"])
    examiner = await system.client(token=token, unmask=True)
    assert await branch.titles(examiner, workflow="rollback") == {rollback.run_id: f"Undo: {whole}"}
    [read] = [it.data for it in await system.log() if it.event_type == "data.unmasked"]
    assert (read["call"], read["runs"]) == ("ListRuns", [rollback.run_id])


async def test_a_notifier_gets_no_title_and_an_altered_payload_gives_none(branch):
    system, run = branch.system, await branch.ask("12345 5")
    notifier = await system.client(token=await system.new_key("bell", ["notifier", "notifier:plans"]))
    assert [it.title for it in await notifier.list_gates()] == [None]
    await system.sql("UPDATE payloads SET body = $1 WHERE chain = $2", b'{"account":"1"}', run.run_id)
    assert await branch.titles() == {run.run_id: None}


@pytest.mark.long
async def test_erasure_leaves_no_title(system):
    branch, admin = await open_branch(system, without=()), await system.client("acme/admin")
    await system.set_rules({"retention_days": 0})
    run = await branch.approved(await branch.ask("12345 5"))
    rollback = await branch.rolled_back(run)
    for each in (run, rollback):
        await until(lambda id=each.run_id: system.events(id, "run.summarized"))
    change = await admin.erase(reference="account=12345", reason="They asked.")
    await (await system.client("acme/admin2")).second(change, reason="Agreed.")
    assert await branch.titles() == {run.run_id: None, rollback.run_id: None}
    assert (await branch.maker.get_run(run.run_id)).title is None
    assert "12345" not in str(await branch.titles(admin))
    assert await branch.found("12345") == []
