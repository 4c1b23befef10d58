"""A log that is correctly chained and signed still fails, if an action in it broke a control."""

from contextlib import suppress

import pytest

from foureyes import ActionRefused, verify
from tests.evidence.test_controls import drop, edit, of
from tests.support.bundles import forged
from tests.support.wires import wire


def then(*changes):
    def change(records):
        for it in changes:
            records = it(records)
        return records

    return change


def in_run(change):
    """The tenant's set-up has gates and effects too, and they come first."""

    def changed(records):
        first = next(
            at for at, it in enumerate(records) if it["data"].get("workflow") == "wires" and it["run_id"]
        )
        return records[:first] + change(records[first:])

    return changed


def asks_for_another_plan(records):
    first, *_, last = of(records, "action.requested")
    first["payload_digest"] = last["payload_digest"]
    return records


def repeat(event_type, field, old, new):
    def change(records):
        record = of(records, event_type)[0]
        again = {**record, "data": {**record["data"], field: record["data"][field].replace(old, new)}}
        records.insert(records.index(record) + 1, again)
        return records

    return change


def use_the_first_approval(records):
    first, last = of(records, "effect.started")
    last["data"].update(gate=first["data"]["gate"], digest=first["data"]["digest"])
    return records


def told_first(records):
    answer, start = of(records, "action.answered")[0], of(records, "effect.started")[0]
    records.remove(answer)
    records.insert(records.index(start), {**answer, "data": {**answer["data"], "outcome": "rejected"}})
    return records


def seats(at, count):
    return edit("gate.opened", at, {"seats": {"risk": count} if count else {}, "quorum": count})


FORGERIES = {
    "nobody asked": (drop("action.requested", 0), "no_approval"),
    "an action that is not listed": (edit("action.requested", 0, {"action": "clerk"}), "no_approval"),
    "other arguments than were approved": (asks_for_another_plan, "changed_plan"),
    "a lower tier": (then(seats(0, 1), drop("vote.cast", 0)), "quorum"),
    "the requester's vote": (edit("vote.cast", 0, principal="acme/maker"), "self_approval"),
    "the agent's own vote": (edit("vote.cast", 0, principal="worker/execute"), "self_approval"),
    "applied by the agent": (edit("effect.started", 0, principal="worker/execute"), "self_approval"),
    "two gates for one request": (repeat("gate.opened", "gate", "gate-", "gate-9"), "reused"),
    "two effects for one approval": (repeat("effect.started", "step", "pay-", "pay-9"), "reused"),
    "an earlier action's approval": (use_the_first_approval, "no_approval"),
    "nobody, after a refusal": (then(seats(-1, 0), drop("vote.cast")), "four_eyes"),
    "a refusal told as applied": (edit("action.answered", 1, {"outcome": "applied"}), "changed_plan"),
    "an effect told as refused": (edit("action.answered", 0, {"outcome": "rejected"}), "changed_plan"),
    "applied after it was refused": (told_first, "no_approval"),
}


@pytest.mark.long
async def test_each_forgery_of_an_action_fails_by_its_rule(desk, wires, tmp_path):
    async def code(ctx):
        for amount in (5_000, 500, 50):
            with suppress(ActionRefused):
                await ctx.act(wires.pay, wire(amount))
        return "Done."

    await desk.start(code)
    for choice, by in [("approve", 1), ("approve", 2), ("reject", 1), ("approve", 1)]:
        await desk.vote(choice=choice, by=f"checker{by}")
    await desk.ending()
    await desk.auditor.export(bundle := tmp_path / "all.zip")
    key = desk.local.witness_key

    def broken(change):
        verdict = verify(forged(bundle, key.parent, in_run(change)), key.read_text())
        return {it.rule for it in verdict.failures if it.check == "controls"}

    assert broken(lambda records: records) == set()
    assert {name: broken(change) for name, (change, _) in FORGERIES.items()} == {
        name: {rule} for name, (_, rule) in FORGERIES.items()
    }
