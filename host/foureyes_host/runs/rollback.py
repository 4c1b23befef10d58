"""Undoing a finished run's effects, in a new run behind a gate of its own."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from foureyes.codec import payloads
from foureyes.engine.eligibility import amounts_in
from foureyes.engine.events import RollbackStarted
from foureyes.engine.state import GateState, Missing, StepState
from foureyes.errors import Conflict, FoureyesError
from foureyes.ids import UNDO
from foureyes.records import GATES, HOST, ROLLBACK, Entry, EventType
from foureyes.workflow.definition import REQUEST, Applier, Definition, GateNode
from foureyes.workflow.graph import Graph
from foureyes.workflow.pinned_schemas import rollback_schema
from foureyes_host.commit.batch import Batch
from foureyes_host.runs.advance import advance, upgrade
from foureyes_host.runs.interventions import RunAction, reason_of
from foureyes_host.runs.submit import Submit
from foureyes_host.store.ledger import Payload
from foureyes_host.store.live_run import LiveRun

LOOKUP_WAIT_SECONDS = 10
"""How long a request for a rollback waits for a lookup's answer."""


class LookupPending(Conflict):
    """The same request may succeed in a moment."""


class RollBack(RunAction[LiveRun]):
    async def act(self, batch: Batch, run: LiveRun, reason: Payload) -> LiveRun:
        return await _start(batch, run, self.principal, self.principal, self.reason)


async def roll_back_failure(batch: Batch, run: LiveRun) -> None:
    """It is tried when the run ends, and again when its last unknown outcome is settled."""
    if any(it.started and it.state != "stale" for it in await batch.runs.effects(run)):
        try:
            await _start(batch, run, HOST, run.state.requester, f"The run ended as {run.state.stop_reason}.")
        except FoureyesError as error:
            batch.ledger.append(run.chain, Entry(EventType.ROLLBACK_REFUSED, {}), reason_of(str(error)))


async def _start(batch: Batch, run: LiveRun, principal: str, requester: str, reason: str) -> LiveRun:
    if run.state.state != "finished":
        raise Conflict("The run has not finished. Cancel it first.")
    undone = await _undone(batch, run)
    steps = [it for it in reversed(await _applied(batch, run)) if f"{run.state.id}.{it.key}" not in undone]
    if not steps:
        raise Conflict("The run has no applied effect left to undo.")
    await batch.runs.load(run, Missing(steps=[it.approval or "" for it in steps]))
    undos, amounts = [], []
    for step in steps:
        node, gate_node, gate = _parts(run, step)
        if not node.undo:
            raise Conflict(f"The effect '{node.skill}' has no undo, so the run cannot be rolled back.")
        await batch.runs.load(run, Missing(values=[gate.digest, step.output or ""]))
        plan, result = run.values[gate.digest], run.values[step.output or ""]
        undos.append(
            {"step": f"{run.state.id}.{step.key}", "skill": node.skill, "plan": plan, "result": result}
        )
        amounts += amounts_in(plan, gate_node.amount_field) or []
    request = {
        "rolls_back": run.state.id,
        "workflow": run.graph.name,
        "reason": reason,
        "undo": undos,
        "amounts": amounts,
    }
    submit = Submit(requester, run.tenant, ROLLBACK, payloads.dump(request, "rollback"))
    rollback = await submit.start_own(batch, _workflow(run, steps), run.state.id)
    told = reason_of(reason)
    await advance(batch, run, RollbackStarted(rollback.state.id, principal, told.digest), told)
    return rollback


async def _applied(batch: Batch, run: LiveRun) -> list[StepState]:
    """In the order in which they were."""
    await upgrade(batch, run)
    if unknown := [f"{run.state.id}.{key}" for key in run.state.progress.unsettled]:
        await batch.deliveries.lock(unknown)
        if dead := [id for id in unknown if batch.deliveries.live[id].state == "dead"]:
            raise Conflict(
                f"The outcome of {dead[0]} is unknown, and no lookup can tell. The rollback must wait until "
                "two operators have settled it, with `foureyes dead-letters settle`."
            )
        raise LookupPending(
            f"The outcome of {unknown[0]} is unknown. The rollback must wait until its lookup has answered. "
            "`foureyes dead-letters list` shows it until then."
        )
    return sorted((it for it in await batch.runs.effects(run) if it.state == "done"), key=lambda it: it.order)


async def _undone(batch: Batch, run: LiveRun) -> set[str]:
    """By its earlier rollbacks."""
    undone: set[str] = set()
    await batch.runs.lock(run.state.progress.rollbacks)
    for earlier in map(batch.runs.live.__getitem__, run.state.progress.rollbacks):
        if earlier.state.state != "finished":
            raise Conflict(f"The run {earlier.state.id} is rolling it back already.")
        await batch.runs.load(earlier, Missing(values=[earlier.state.request]))
        undos = earlier.values[earlier.state.request]["undo"]
        undone.update(undo["step"] for undo, _ in zip(undos, await _applied(batch, earlier), strict=False))
    return undone


def _parts(run: LiveRun, step: StepState) -> tuple[Applier, GateNode, GateState]:
    node, gate = run.graph.effect_of(step.name), run.steps[step.approval or ""].gate
    assert gate is not None
    return node, run.graph.gates[node.gate], gate


def _workflow(run: LiveRun, steps: Sequence[StepState]) -> Graph:
    """Its gate needs the people whom the effects needed, and at least one."""
    seats: Counter[str] = Counter()
    nodes: list[dict[str, Any]] = []
    for part, step in enumerate(steps):
        node, gate_node, gate = _parts(run, step)
        seats |= Counter(gate.seats or {gate_node.group: 1})
        place = {"name": f"undo_{part + 1}", "after": nodes[-1]["name"] if nodes else "check", "part": part}
        work = node.model_dump(include={"role", "version", "retry", "timeout", "concurrency"})
        nodes.append(
            {
                **place,
                **work,
                "kind": "effect",
                "skill": node.skill + UNDO,
                "gate": "check",
                "sees": [REQUEST],
            }
        )
    first, *more = ({"group": group, "quorum": count} for group, count in seats.items())
    check = {
        "kind": "gate",
        "name": "check",
        "subject": REQUEST,
        "amount": f"{REQUEST}.amounts",
        "expires": "7d",
        **first,
        "also": more,
    }
    responsible = {duty: run.graph.duties[duty] for duty in (GATES, *(it["role"] for it in nodes))}
    head = {"name": ROLLBACK, "owner": run.graph.definition.owner, "responsible": responsible}
    head["input_schema"] = rollback_schema(run.graph, (_parts(run, it)[0] for it in steps))
    sensitive = set(run.graph.sensitive)
    if any(sensitive.intersection((_parts(run, it)[1].amount_field or "").split(".")) for it in steps):
        sensitive.add("amounts")  # which the request copies out of the plans
    return Graph(Definition.from_data({**head, "sensitive": sorted(sensitive), "nodes": [check, *nodes]}))
