"""One step in full, a run's story, and its files."""

import pytest

from foureyes import NotFound, limits
from tests.host.test_spawning import Tree, grow
from tests.support.payments import gate_of, one_step, settled, submit, vote

CARD = "4111 1111 1111 1111"


def kinds(records):
    return [it.event_type for it in records]


async def test_a_step_shows_what_it_saw_and_only_auditors_its_tool_calls(system, payments):
    run = await submit(system, "500", "vague")
    maker, auditor = await system.client("acme/maker"), await system.client("acme/auditor")
    id = f"{run.run_id}.plan.2"

    step, whole = await maker.get_step(id), await auditor.get_step(id)
    request, feedback = step.inputs
    assert (request.source, request.value) == ("request", {"amount": "500", "note": "vague"})
    assert (feedback.source, feedback.value["decision"]) == ("feedback", "request_changes")
    assert list(whole.records) == [it for it in await system.records(run.run_id) if it.data.get("step") == id]
    assert [it.line for it in step.records] == [it.line for it in whole.records]
    assert kinds(it for it in whole.records if it.body) == ["tool.started", "tool.finished", "step.completed"]
    assert kinds(it for it in step.records if it.body or it.salt) == ["step.completed"]
    for missing in ("nonsense", f"{run.run_id}.plan.3", f"{run.run_id}.other.1"):
        with pytest.raises(NotFound):
            await maker.get_step(missing)
    with pytest.raises(NotFound):
        await (await system.client("acme/admin")).get_step(id)


async def test_a_gate_shows_its_subject_and_votes_and_the_story_its_effect(system, payments):
    run = await submit(system, "500")
    gate, maker = await gate_of(system, run), await system.client("acme/maker")
    await vote(system, "acme/checker", gate)
    await settled(system, run)

    detail = await maker.get_step(gate.gate_id)
    assert [(it.source, it.value) for it in detail.inputs] == [("plan", gate.subject)]
    assert kinds(detail.records) == ["gate.opened", "vote.cast", "gate.closed"]
    story = kinds([it async for it in maker.story(run.run_id)])
    assert story[-5:] == ["vote.cast", "gate.closed", "effect.started", "step.completed", "run.finished"]


async def test_a_steps_inputs_are_masked_and_unmasking_them_is_recorded(system):
    await system.publish(one_step())
    maker = await system.client("acme/maker")
    run = await maker.submit("job", CARD)
    officer = await system.client(token=await system.new_key("olga", ["auditor", "unmask"]), unmask=True)

    [masked] = (await maker.get_step(f"{run.run_id}.work.1")).inputs
    [plain] = (await officer.get_step(f"{run.run_id}.work.1")).inputs
    assert (masked.value, masked.is_masked) == ("[card ending 1111]", True)
    assert (plain.value, plain.is_masked) == (CARD, False)
    reads = [it.data for it in await system.log() if it.event_type == "data.unmasked"]
    assert [(it["call"], it["runs"]) for it in reads] == [("GetStep", [run.run_id])]


async def test_spawned_steps_are_a_list_to_their_join_and_can_be_left_out_of_the_story(system):
    handle = await grow(system, Tree(), ["a", "b", "c"], without=["audit"])
    await handle.result()
    id, maker = handle.run_id, handle.client

    [found] = (await maker.get_step(f"{id}.gather.1")).inputs
    [given] = (await maker.get_step(f"{id}.branch-3.1")).inputs
    assert (found.source, sorted(found.value), found.is_cut) == ("root", ["a", "b", "c"], False)
    assert (given.source, given.value) == ("root", "b")
    whole = [it async for it in maker.story(id)]
    brief = [it async for it in maker.story(id, spawned=False)]
    assert (len(whole), brief) == (7, [it for it in whole if "branch" not in it.data.get("step", "")])


@pytest.mark.long
async def test_a_long_list_is_cut_and_large_records_are_read_whole(system):
    items = [letter * (limits.FRAME_BYTES // 2) for letter in "xyz"]
    handle = await grow(system, Tree(), items, without=["audit"])
    await handle.result()

    [found] = (await handle.client.get_step(f"{handle.run_id}.gather.1")).inputs
    assert (len(found.value), found.is_cut) == (2, True)
    branch = await handle.client.get_step(f"{handle.run_id}.branch-2.1")
    assert [it.payload for it in branch.records] == [items[0], None, items[0]]
    assert len([it async for it in handle.client.story(handle.run_id, follow=False)]) == 7


async def test_a_file_is_uploaded_under_another_name_and_read_in_parts(system, tmp_path):
    await system.publish(Tree().app)
    maker, data = await system.client("acme/maker"), b"x" * (limits.FILE_PART_BYTES + 1)
    (tmp_path / "spooled").write_bytes(data)
    file = await maker.upload(tmp_path / "spooled", "ledger.csv")
    await maker.submit("tree", [file])
    assert (file.name, b"".join([part async for part in maker.read_file(file)])) == ("ledger.csv", data)
