from pathlib import Path

import pytest

from foureyes import verify
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.replay import replay
from foureyes.records import Record
from tests.support.payments import submit

HISTORIES = sorted((Path(__file__).parent / "histories").glob("*.zip"))


@pytest.mark.long
async def test_a_run_replays_whether_or_not_it_has_finished_and_as_of_any_record(desk):
    waiting, paid = await submit(desk.system), await desk.pay(note="vague")
    replays = [await desk.auditor.replay(it.run_id) for it in (waiting, paid)]
    assert [(it.identical, it.state) for it in replays] == [(True, "waiting"), (True, "finished")]

    [opened] = await desk.system.events(paid.run_id, "gate.opened")
    then = await desk.auditor.replay(paid.run_id, until=opened.seq)
    assert (then.state, then.steps["check.1"], "pay.1" in then.steps) == ("waiting", "waiting", False)
    assert len(desk.payments.paid) == 1


@pytest.mark.long
async def test_a_replay_names_the_first_difference_or_says_what_it_cannot_check(desk):
    run = await desk.pay()
    with Bundle(await desk.export(run_id=run.run_id)) as bundle:
        definition, records = bundle.run(run.run_id)
    [opened] = [it for it in records if it.event_type == "gate.opened"]

    lowered = [Record(it.line.replace(b'"risk":2', b'"risk":1'), it.salt, it.body) for it in records]
    assert replay(definition, lowered).difference.startswith(f"Record {opened.seq} has seats = {{'risk': 1}}")
    one_vote = [it for it in records if it.principal != "acme/checker2"]
    assert "gate.closed, follows from nothing" in replay(definition, one_vote).difference
    hidden = replay(definition, [Record(it.line) for it in records])
    assert (hidden.identical, "left out" in hidden.difference) == (None, True)
    masked = replay(definition, [Record(it.line, b"", it.body, None, True) for it in records])
    assert (masked.identical, masked.difference.endswith("is masked.")) == (None, True)
    edited = replay(definition, [Record(it.line, it.salt, it.body.replace(b"5000", b"50")) for it in records])
    assert (edited.identical, "does not match its digest" in edited.difference) == (False, True)


@pytest.mark.parametrize("path", HISTORIES, ids=lambda it: it.stem)
def test_what_a_release_recorded_still_verifies_and_replays(path):
    """Never remake these. Add one for each new format."""
    rows = []
    verdict = verify(path, path.with_suffix(".pub").read_text(), on_run=rows.append)
    assert (verdict.failures, verdict.unchecked) == ([], [])
    with Bundle(path) as bundle:
        replays = [replay(*bundle.run(it.run_id)) for it in rows]
    assert {(it.identical, it.stop_reason or "") for it in replays} == {(True, it.stop_reason) for it in rows}
