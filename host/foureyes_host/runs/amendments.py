"""A plan with some of its fields replaced by an approver."""

from typing import Any

from foureyes.codec import exact_json, payloads
from foureyes.engine.state import Missing, StepState
from foureyes.errors import InvalidInput, Refused
from foureyes.privacy.detectors import MASKED
from foureyes.records import is_business
from foureyes.workflow.conditions import as_money
from foureyes_host.commit.batch import Batch
from foureyes_host.runs import inputs
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun


async def amended_plan(batch: Batch, run: LiveRun, step: StepState, fields: bytes) -> Payload | None:
    """`None` if it is the plan as it stands, or the vote will be refused anyway."""
    if not is_business(run.graph.name):
        raise Refused("This proposal cannot be changed by its approver. Reject it, and have another made.")
    if step.gate is None or step.gate.outcome:
        return None
    if (body := await _changed(batch, run, step.gate.digest, fields)) is None:
        return None
    node = run.graph.gate_of(step.name)
    schema = run.graph.schemas[node.name if step.caller else node.subject]
    return await inputs.offer(batch, run, schema, body, payloads.parse(body, "changed plan"), "changed plan")


async def is_made_already(batch: Batch, run: LiveRun, step: StepState, who: str, fields: bytes) -> bool:
    """Whether the plan at this gate is what this person's last amendment made it, and has these fields."""
    if step.gate is None or who not in (step.amended or run.state.progress.amendment(step.gate.digest))[1:]:
        return False
    return await _changed(batch, run, step.gate.digest, fields) is None


async def _changed(batch: Batch, run: LiveRun, digest: str, fields: bytes) -> bytes | None:
    await batch.runs.load(run, Missing(values=[digest]))
    old = run.values[digest]
    body = payloads.dump(_merged(old, payloads.parse(fields, "amendment"), ""), "changed plan")
    return None if body == exact_json.dumps(old) else body


def _merged(old: Any, new: Any, path: str) -> Any:
    """An object's other fields stay, so that an approver need not repeat what is masked."""
    if isinstance(old, dict) and isinstance(new, dict):
        if unknown := new.keys() - old.keys():
            known = f" It has: {', '.join(old)[:300]}." if not path else ""
            raise InvalidInput(f"The plan has no field `{path}{min(unknown)[:70]}`.{known}")
        new = {key: _merged(it, new[key], f"{path}{key}.") if key in new else it for key, it in old.items()}
    elif new != old and MASKED.encode() in exact_json.dumps(new):
        raise InvalidInput(
            f"`{path[:-1][:200] or 'The plan'}` would become {MASKED}. Leave out what you do not change."
        )
    if money := as_money(new):
        return old if money == as_money(old) else money.model_dump(mode="json")
    return new
