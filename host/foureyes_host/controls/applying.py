"""The host's own effect: it applies a change that two people have agreed on."""

from typing import Any

from foureyes.codec import payloads
from foureyes.errors import FoureyesError, Stale
from foureyes.ids import StepId
from foureyes_host.commit.batch import Batch
from foureyes_host.commit.wants import Wants
from foureyes_host.controls.change import GATE, Change, Consent, Subject
from foureyes_host.controls.erasure import Erasure, HoldRelease
from foureyes_host.controls.keys import NewKey
from foureyes_host.controls.override import Override
from foureyes_host.controls.rules import NewRules
from foureyes_host.controls.schedules.changes import NewSchedule, ScheduleRemoval
from foureyes_host.controls.workflows import NewWorkflow
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.people import load_people

_KINDS: dict[str, type[Change]] = {
    "erasure": Erasure,
    "release": HoldRelease,
    "key": NewKey,
    "rules": NewRules,
    "workflow": NewWorkflow,
    "override": Override,
    "schedule": NewSchedule,
    "unschedule": ScheduleRemoval,
}


async def apply_change(batch: Batch, run: LiveRun, step: StepId, subject: Subject) -> Any:
    change, wants = _KINDS[subject["change"]].from_subject(subject), Wants()
    change.proposer = run.state.requester
    change.want(wants)
    await batch.load(wants)
    try:
        again = await change.describe(batch)
    except FoureyesError as error:
        raise Stale(f"It can no longer be made. {error}") from None
    if again is not None and payloads.load(payloads.dump(again, "change")) != subject:
        raise Stale("What it would replace has changed since it was proposed. Propose it again.")
    proposer = (await load_people(batch.db, run.tenant, batch.now)).get(run.state.requester)
    if proposer is None or change.role not in proposer.roles:
        raise Stale(f"{run.state.requester}, who proposed it, no longer has the role '{change.role}'.")
    gate = run.steps[run.state.key_of(GATE)].gate
    assert gate is not None
    if again is not None:
        await change.apply(batch, Consent(run.state.requester, gate.approvers, run.state.id))
    return {"changed": again is not None}
