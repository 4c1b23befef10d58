"""Exactly the previewed runs are acted on, once each, whatever happens to some of them."""

from dataclasses import replace

import pytest

from foureyes import BulkPreview, BulkRun, ChildRun, InvalidInput, Refused, StepFailed, Unavailable
from foureyes.ids import new_id
from foureyes_local.publishing import publish_all
from tests.cases.office import workflow


@pytest.mark.long
async def test_only_the_previewed_runs_are_redriven_and_each_has_the_reason(outage, system):
    previewed, _ = await outage.block(3), await outage.start("waiting")
    before = [it.seq for it in await outage.maker.list_runs()]
    preview = await outage.operator.preview_bulk("redrive", reference="case=17")
    assert [it.seq for it in await outage.maker.list_runs()] == before
    assert [it.run_id for it in preview.runs] == previewed
    assert preview.runs[0].detail == "1 dead letter would be tried again: 'clerk' (error)."
    later, outage.is_down = await outage.block(1), False

    assert await outage.apply(preview) == ["done"] * 3
    assert await outage.states(previewed + later) == ["completed"] * 3 + ["blocked"]
    [record] = await system.events(previewed[0], "step.redriven")
    assert (record.principal, record.payload) == ("acme/operator", {"reason": "The ledger is back."})
    auditor = await system.client("acme/auditor")
    assert (await auditor.replay(record.run_id)).identical
    assert "The ledger is back." in " ".join(it.text for it in await auditor.explain(record.run_id))
    assert await outage.apply(preview) == ["unchanged"] * 3


@pytest.mark.long
async def test_a_step_that_has_died_again_is_not_redriven_by_the_same_preview(outage):
    runs = await outage.block(2)
    preview = await outage.operator.preview_bulk("redrive", state="blocked")
    assert (await outage.apply(preview), await outage.states(runs)) == (["done"] * 2, ["blocked"] * 2)
    assert (await outage.apply(preview), outage.calls) == (["unchanged"] * 2, 4)


async def test_an_effect_of_unknown_outcome_is_left_to_a_person_even_if_the_preview_is_edited(outage):
    gate = (await outage.maker.list_gates(await outage.start("blind")))[0]
    checker = await outage.system.client("acme/checker1")
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")
    await outage.maker.wait(gate.run_id)
    await outage.apply(await outage.operator.preview_bulk("redrive", workflow="blind"))
    await outage.maker.wait(gate.run_id)  # with no lookup, its worker would not run it again
    [letter] = await outage.operator.list_dead_letters()
    [run] = (await outage.operator.preview_bulk("redrive", workflow="blind")).runs
    assert (letter.cause, run.is_included) == ("unknown_outcome", False)
    edited = replace(run, is_included=True, dead_letters={letter.id: letter.attempts})
    assert await outage.apply(BulkPreview("redrive", (edited,))) == ["unchanged"]
    assert await outage.operator.list_dead_letters() == [letter]


@pytest.mark.long
async def test_a_refusal_stops_no_other_cancel(outage, system):
    waiting, ending = (await outage.gate()).run_id, await outage.start("waiting")
    await outage.start("echo")
    preview = await outage.operator.preview_bulk("cancel", principal="acme/maker")
    assert [it.detail for it in preview.runs] == [
        "It would be cancelled, with 1 open gate.",
        "It would be cancelled.",
    ]
    await outage.operator.cancel(ending, reason="Earlier.")
    preview = replace(preview, runs=(BulkRun(new_id(), True), *preview.runs))
    assert await outage.apply(preview) == ["refused", "done", "unchanged"]
    [record] = await system.events(waiting, "run.cancelled")
    assert record.payload == {"reason": "The ledger is back."}


@pytest.mark.long
async def test_a_cancel_leaves_a_child_to_its_parent_and_never_gives_up_an_undo(outage):
    skills, parent, both = outage.skills, workflow("parent"), workflow("both")
    parent.wait(ChildRun("waiting"))
    both.gate("check", subject=both.request, group="risk", undo_on_failure=True)
    both.step(skills.book)
    both.step(skills.write, same_approval=True)
    await publish_all(*outage.admins, [parent.definition(), both.definition()])
    skills.faults |= dict.fromkeys(("write", "unbook"), StepFailed("No."))
    await outage.start("parent")
    [gate] = await outage.maker.list_gates(await outage.start("both"))
    early = await outage.operator.preview_bulk("cancel", workflow="both")
    checker = await outage.system.client("acme/checker1")
    await checker.vote(gate.gate_id, "approve", digest=gate.digest, reason="Fine.")
    assert await outage.states([gate.run_id]) == ["blocked"]

    preview = await outage.operator.preview_bulk("cancel", principal="acme/maker")
    assert [it.is_included for it in preview.runs] == [True, False, False]
    assert (await outage.apply(preview), await outage.apply(early)) == (["done"], ["refused"])
    assert await outage.states(it.run_id for it in preview.runs) == ["cancelled", "cancelled", "blocked"]


@pytest.mark.long
async def test_an_interrupted_call_says_so_and_is_finished_by_the_next(outage, monkeypatch):
    runs, outage.is_down = await outage.block(4), False
    preview, connection = (
        await outage.operator.preview_bulk("redrive", state="blocked"),
        outage.operator._connection,
    )
    call, made = connection.call, []

    async def losing_the_second_reply(method, request):
        reply = await call(method, request)
        made.append(getattr(request, "id", None))
        if made[-1] == f"{runs[1]}.clerk.1":
            raise Unavailable("The host has gone.")
        return reply

    with monkeypatch.context() as patch:
        patch.setattr("foureyes.client.bulk._AT_ONCE", 1)
        patch.setattr(connection, "call", losing_the_second_reply)
        assert await outage.apply(preview) == ["done", *["interrupted"] * 3]
    assert await outage.apply(preview) == ["unchanged", "unchanged", "done", "done"]
    assert (await outage.states(runs), outage.calls) == (["completed"] * 4, 8)


@pytest.mark.long
async def test_runs_are_forked_once_and_only_onto_the_version_that_was_previewed(outage, system):
    async def publish(*more):
        flow = workflow("failing")
        for skill in (outage.skills.clerk, *more):
            flow.step(skill)
        await publish_all(*outage.admins, [flow.definition()])

    async def preview(**options):
        return await outage.operator.preview_bulk("fork", workflow="failing", current=True, **options)

    runs, outage.is_down = await outage.block(2), False
    assert "has no step 'clark'" in (await preview(from_step="clark")).runs[0].detail
    outdated = await preview()
    await publish(outage.skills.echo)
    assert await outage.apply(outdated) == ["refused"] * 2
    fresh = await preview()
    assert fresh.runs[0].detail.endswith("and go on with clerk, echo. This one would be cancelled.")
    assert (await outage.apply(fresh), await outage.apply(fresh)) == (["done"] * 2, ["unchanged"] * 2)
    forks = [fork for it in runs for fork in (await outage.maker.get_run(it)).forks]
    assert await outage.states(runs + forks) == ["cancelled"] * 2 + ["completed"] * 2
    assert [it.is_included for it in (await preview()).runs] == [False] * 4
    [record] = await system.events(runs[0], "run.cancelled")
    assert record.payload == {"reason": "The ledger is back."}


async def test_what_cannot_be_meant_is_refused_before_any_run_is_touched(outage, monkeypatch):
    operator, (one, other) = outage.operator, await outage.block(2)
    preview = await operator.preview_bulk("cancel", state="blocked")
    with pytest.raises(InvalidInput, match="at least one filter"):
        await operator.preview_bulk("cancel", workflow="")
    with pytest.raises(InvalidInput, match="act is one of"):
        await operator.preview_bulk("erase", state="blocked")
    with pytest.raises(InvalidInput, match="Only a fork"):
        await operator.preview_bulk("redrive", state="blocked", current=True)
    with pytest.raises(InvalidInput, match="needs a reason"):
        await operator.apply_bulk(preview, reason=" ")
    with pytest.raises(Refused, match="not an operator"):
        await outage.maker.apply_bulk(preview, reason="Mine.")
    with pytest.raises(InvalidInput, match="does not fit its run"):
        await outage.apply(
            BulkPreview("redrive", (BulkRun(one, True, dead_letters={f"{other}.clerk.1": 1}),))
        )
    stranger = await outage.system.client("globex/operator")
    assert [it.outcome for it in await stranger.apply_bulk(preview, reason="Theirs.")] == ["refused"] * 2
    monkeypatch.setattr("foureyes.limits.BULK_RUNS", 1)
    with pytest.raises(InvalidInput, match="shorter period"):
        await operator.preview_bulk("cancel", state="blocked")
    assert await outage.states([one, other]) == ["blocked"] * 2


@pytest.mark.slow
async def test_more_runs_than_fill_a_page_are_all_found_among_others(outage):
    runs = await outage.maker.submit_many("failing", [{"case": str(it % 2)} for it in range(1_100)])
    await outage.states(it.run_id for it in runs)
    outage.is_down = False
    assert len((await outage.operator.preview_bulk("cancel", state="blocked")).included) == 1_100
    assert (
        await outage.apply(await outage.operator.preview_bulk("redrive", reference="case=1"))
        == ["done"] * 550
    )
    assert await outage.states(it.run_id for it in runs) == ["blocked", "completed"] * 550
