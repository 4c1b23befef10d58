"""Explanations, summaries, streams, notices, reports and files all tell of actions."""

from contextlib import suppress

import orjson
import pytest

from foureyes import ActionRefused, InvalidInput, load_workflow, verify
from foureyes.workflow.mermaid import as_mermaid
from foureyes.workflow.yaml_text import as_yaml
from foureyes_agents import stream_run
from foureyes_workers.notifier.notices import classify, notice_of
from tests.support.wires import spawning, wire


def paying(wires, *plans):
    async def code(ctx):
        await ctx.once("ticket", lambda: 7)
        for plan in plans:
            with suppress(ActionRefused):
                await ctx.act(wires.pay, plan)
        return "Done."

    return code


@pytest.fixture
async def ended(desk, wires):
    """One is applied, one rejected, one stale and one over the top tier."""
    await desk.start(paying(wires, wire(50), wire(500), wire(50, "closed"), wire(99_999)))
    await desk.vote(choice="reject", reason="Too much.")
    await desk.vote()
    await desk.ending()
    return desk.run.run_id


@pytest.mark.long
async def test_explain_tells_each_request_its_gate_and_its_answer(desk, ended):
    for reader, brief in ((desk.auditor, False), (desk.maker, True)):
        told = "\n".join(it.text for it in await reader.explain(ended, brief=brief))
        assert "caused the record" not in told
        for sentence in (
            """'clerk' asked for the action 'pay' with: to "ann"; amount 500.00 USD""",
            ", which 'clerk' had asked for. It needed 1 of the group risk (up to 1,000.00 USD).",
            """its action 'pay' ended as applied: "paid ann\"""",
            """ended as rejected (acme/checker1 rejected it at 'pay_gate'): "Too much.\"""",
            "or an action had been refused or had expired.",
            """ended as not allowed (the subject's "amount" is above""",
        ):
            assert sentence in told
        assert ("It saw the action's arguments." in told) != brief


@pytest.mark.long
async def test_the_summary_and_the_verifiers_row_list_the_actions(desk, ended, tmp_path):
    await desk.local.settle()
    [summary] = [it.payload for it in await desk.events("run.summarized")]
    assert [(it["outcome"], bool(it["gate"])) for it in summary["actions"]] == [
        *[(it, True) for it in ("applied", "rejected", "stale")],
        ("not_allowed", False),
    ]
    assert (summary["applied_by"], len(summary["votes"])) == ("worker/apply", 2)
    verify(tmp_path / f"{ended}.zip", desk.local.witness_key.read_text(), on_run=(rows := []).append)
    assert [(it.effects, it.approvers) for it in rows] == [(["pay", "pay"], ["acme/checker1"])]


@pytest.mark.long
async def test_the_stream_and_the_notices_name_the_action(desk, ended):
    *messages, _ = [it async for it in stream_run(desk.run)]
    said = [it.to_text() for it in messages]
    assert said[1].startswith("""It asks for the action 'pay', with {"to":"ann",""")
    assert "The action 'pay' was not done: acme/checker1 rejected it at 'pay_gate'." in said
    records = [it async for it in desk.auditor.records(ended)]
    kinds = [(classify(records, at, {}), it) for at, it in enumerate(records)]
    notices = [orjson.loads(notice_of(kind, it, "").body) for kind, it in kinds if kind]
    assert [it["data"].get("action") for it in notices] == ["pay", "pay", None]


@pytest.mark.long
@pytest.mark.parametrize("wires", [spawning(7)])
async def test_no_action_is_folded_or_left_out_with_spawned_steps(desk, wires):
    await desk.start(paying(wires, wire(50)))
    await desk.ending()
    story = [it async for it in desk.maker.story(desk.run.run_id, spawned=False)]
    done = [
        it.data["step"].split(".")[1].partition("-")[0] for it in story if it.event_type == "step.completed"
    ]
    assert sorted(done) == ["clerk", *["pay"] * 8, "split"]
    told = "\n".join(it.text for it in await desk.auditor.explain(desk.run.run_id))
    assert (told.count("asked for the action"), told.count("completed 'pay-")) == (8, 8)
    assert "step(s) are not told one by one" in told


def test_an_action_survives_a_round_trip_through_yaml_and_is_drawn(wires, tmp_path):
    definition = wires.flow.definition()
    definition.nodes[-1].input_schema["properties"]["rate"] = {"type": "number", "maximum": 0.5}
    (path := tmp_path / "wires.yaml").write_text(text := as_yaml(definition))
    assert load_workflow(path).canonical() == definition.canonical()
    assert 'n_clerk ==>|"may ask for"| n_pay' in as_mermaid(definition)
    for old, new, problem in (
        ("expires: 1d", "expires: 90", r"at 'pay': `approval.expires` must be a whole number.*yaml:\d+"),
        ("field: subject.amount", "field: amount", r"at 'pay': its tiers must read .*yaml:\d+"),
        ("actions: [pay]", "actions: [nothing]", r"at 'clerk': .*nothing.*yaml:\d+"),
    ):
        path.write_text(text.replace(old, new))
        with pytest.raises(InvalidInput, match=problem):
            load_workflow(path)
