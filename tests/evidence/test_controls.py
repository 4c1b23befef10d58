"""A log that is correctly chained and signed still fails, if what it tells of broke a control."""

from datetime import datetime, timedelta

import pytest

from foureyes import usd
from tests.support.bundles import forged


def of(records, event_type):
    return [it for it in records if it["event_type"] == event_type]


def edit(event_type, at=-1, data=None, **fields):
    def change(records):
        record = of(records, event_type)[at]
        record.update(fields, data={**record["data"], **(data or {})})
        return records

    return change


def drop(event_type, at=-1):
    return lambda records: [it for it in records if it is not of(records, event_type)[at]]


def reuse(records):
    [effect] = of(records, "effect.started")
    again = {**effect, "data": {**effect["data"], "step": effect["data"]["step"].replace(".pay.1", ".pay.2")}}
    records.insert(records.index(effect) + 1, again)
    return records


def change_plan(records):
    """The plan's step is given another output after the votes."""
    [effect], [triage, plan, *_] = of(records, "effect.started"), of(records, "step.completed")
    records.insert(records.index(effect), {**plan, "payload_digest": triage["payload_digest"]})
    return records


def lower_tier(records):
    return drop("vote.cast")(edit("gate.opened", data={"seats": {"risk": 1}, "quorum": 1})(records))


def delay(event_type):
    def change(records):
        record = of(records, event_type)[-1]
        record["ts"] = (datetime.fromisoformat(record["ts"]) + timedelta(hours=25)).isoformat()
        return records

    return change


def limit(records):
    limits = {"people": {"acme/checker1": [usd(1).model_dump(mode="json")]}, "groups": {}}
    for record in of(records, "rules.set"):
        record["data"]["rules"]["limits"], record["ts"] = limits, "2020-01-01T00:00:00Z"
    return records


FORGERIES = {
    "a self-approval": (edit("vote.cast", principal="acme/maker"), "self_approval"),
    "a missing vote": (drop("vote.cast"), "quorum"),
    "a reused approval": (reuse, "reused"),
    "a changed plan": (change_plan, "changed_plan"),
    "another digest": (edit("effect.started", data={"digest": "0" * 64}), "changed_plan"),
    "a vote on another plan": (edit("vote.cast", data={"digest": "0" * 64}), "changed_plan"),
    "one person twice": (edit("vote.cast", principal="acme/checker1"), "quorum"),
    "a voter with no such key": (edit("vote.cast", principal="acme/auditor"), "quorum"),
    "an agent's vote": (edit("vote.cast", principal="worker/approve"), "quorum"),
    "a voter over their limit": (limit, "quorum"),
    "too low a tier": (lower_tier, "quorum"),
    "a vote against": (edit("vote.cast", data={"choice": "reject"}), "no_approval"),
    "a gate that never closed": (drop("gate.closed"), "no_approval"),
    "an effect that was never let start": (drop("effect.started"), "no_approval"),
    "a late vote": (delay("vote.cast"), "expired"),
    "a lapsed approval": (delay("effect.started"), "expired"),
    "a review that refused": (edit("step.completed", 2, data={"choice": "reject"}), "no_review"),
    "a planner that applies": (edit("effect.started", principal="worker/execute"), "self_approval"),
    "an effect during a halt": (
        lambda it: edit("effect.started", data={"halt_epoch": 1})(drop("halt.lifted")(it)),
        "halted",
    ),
    "an old halt epoch": (edit("effect.started", data={"halt_epoch": 0}), "halted"),
    "an unpublished definition": (drop("workflow.published"), "unpublished"),
    "a key made alone": (edit("key.created", principal="acme/admin"), "four_eyes"),
}


@pytest.mark.long
async def test_each_broken_control_fails_by_its_rule(desk):
    operator = await desk.system.client("acme/operator")
    await operator.halt(reason="r"), await operator.unhalt(reason="r")
    await desk.pay()
    path = await desk.export()
    assert desk.verify(forged(path, desk.system.witness, lambda records: records)).ok

    found = {}
    for name, (change, _) in FORGERIES.items():
        failures = desk.verify(forged(path, desk.system.witness, change)).failures
        found[name] = [(it.check, it.rule, bool(it.line)) for it in failures]
    assert found == {name: [("controls", rule, True)] for name, (_, rule) in FORGERIES.items()}
