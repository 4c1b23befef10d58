"""Warnings that the workers now deployed cannot finish a run. They are for people, and decide nothing."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from foureyes.codec import payloads
from foureyes.engine.state import Progress
from foureyes.ids import node_name
from foureyes.privacy.masking import EVERYTHING
from foureyes.records import HOST_ROLES
from foureyes.workflow import fit
from foureyes.workflow.definition import ActionNode, Applier, WorkNode
from foureyes.workflow.graph import Graph
from foureyes.workflow.pinned_schemas import schema_of_plan
from foureyes_host.queue.names import skill_of
from foureyes_host.queue.roster import LAPSE, Connected
from foureyes_host.store.catalog import Catalog
from foureyes_host.store.ledger import Ledger
from foureyes_host.store.queries import Queries, columns


class _Offer(NamedTuple):
    """The schemas of a skill, from the worker that last offered it."""

    inputs: dict[str, Any]
    output: dict[str, Any]


class Deployed:
    """What a tenant's workers offer. It is read when first needed, and kept for the calls that share it."""

    def __init__(self, db: Queries, catalog: Catalog, tenant: str) -> None:
        self._db = db
        self._catalog = catalog
        self._tenant = tenant
        self._reading = asyncio.Lock()
        self._served: set[str] | None = None
        self._offers: dict[str, dict[str, _Offer]] = {}
        self._readers: dict[tuple[str, bytes], fit.Reader] = {}

    async def plans_of(self, run_id: str, graph: Graph, progress: Progress) -> dict[str, Any]:
        """The plans that effects have yet to run on, by the name of their gate."""
        names = {it.gate for it in _ahead(graph, progress) if isinstance(it, Applier) and it.gate}
        reached = [(it, progress.rounds[it]) for it in names & progress.marks.keys() & progress.rounds.keys()]
        if graph.actions:  # of each action, the first that waits
            [run] = await self._db.fetch("gates_of_runs", [run_id])
            asked = {node_name(it): it.split(".")[1] for it in reversed(run["gates"]) if "-" in it}
            reached += [(it, 1) for it in asked.values()]
        if not reached:
            return {}
        rows = await self._db.fetch("plans_at_gates", run_id, *columns(reached))
        digests = {name.partition("-")[0]: digest for name, digest in rows}
        ledger = Ledger(self._db)
        await ledger.load((run_id, it) for it in digests.values())
        return {name: payloads.load(ledger.bodies[it]) for name, it in digests.items() if it in ledger.bodies}

    async def warnings(self, graph: Graph, progress: Progress, plans: Mapping[str, Any]) -> list[str]:
        async with self._reading:
            return await self._warnings(graph, progress, plans)

    async def _warnings(self, graph: Graph, progress: Progress, plans: Mapping[str, Any]) -> list[str]:
        found: list[str] = []
        for node in _ahead(graph, progress):
            skill, served = _name(node), await self._skills_served()
            if skill not in served:
                others = sorted(it for it in served if it.partition("@")[0] == skill.partition("@")[0])
                instead = f" Workers have {', '.join(others)}." if others else ""
                found.append(f"No connected worker has {skill}, which the step '{node.name}' needs.{instead}")
            elif offer := (await self._offers_for(graph)).get(skill):
                causes = [await self._misread(graph, node, offer, plans), *_changes(graph, node, offer)]
                if cause := next(filter(None, causes), None):
                    found.append(f"The deployed {skill} no longer fits the step '{node.name}': {cause}.")
        return found

    async def _skills_served(self) -> set[str]:
        if self._served is None:
            rosters = await self._db.fetch("list_rosters", self._tenant, LAPSE)
            workers = [Connected._make(it) for listed, _ in rosters for it in orjson.loads(listed)]
            self._served = {skill for it in workers for queue in it.queues if (skill := skill_of(queue))}
        return self._served

    async def _offers_for(self, graph: Graph) -> dict[str, _Offer]:
        if graph.version not in self._offers:
            wanted = {(it.role, it.skill, it.version) for it in graph.work.values()}
            rows = await self._db.fetch("offered_schemas", self._tenant, *columns(wanted))
            self._offers[graph.version] = {
                f"{role}/{name}@{version}": _Offer(
                    {key: it for key, it in orjson.loads(inputs).items() if isinstance(it, dict)},
                    orjson.loads(output),
                )
                for role, name, version, inputs, output in rows
            }
        return self._offers[graph.version]

    async def _misread(
        self, graph: Graph, node: WorkNode, offer: _Offer, plans: Mapping[str, Any]
    ) -> str | None:
        """Why an effect would not read its plan as it stands."""
        if not isinstance(node, Applier) or (plan := plans.get(node.gate or "")) is None:
            return None
        if node.name in graph.undos:
            given = [(plan, schema_of_plan(graph, graph.undos[node.name]))]
        elif node.part is None:
            given = [(plan, schema_of_plan(graph, node))]
        else:
            undo = plan["undo"][node.part]
            [(_, version)] = await self._db.fetch("versions_of_runs", [undo["step"].partition(".")[0]])
            first = await self._catalog.graph(self._db, version)
            effect = first.effect_of(undo["step"].split(".")[1])
            given = [(undo["plan"], schema_of_plan(first, effect)), (undo["result"], effect.output_schema)]
        for taken, (value, pinned) in zip(offer.inputs.values(), given, strict=False):
            key = _name(node), orjson.dumps([taken, pinned])
            if key not in self._readers:
                self._readers[key] = fit.Reader(taken, pinned)
            if cause := self._readers[key].objection(value):
                # The cause names the place, and below a masked field even a key may be personal data.
                is_masked = EVERYTHING in graph.sensitive or any(it in cause for it in graph.sensitive)
                return "it would not read the plan as it is written" + (f". {cause}" * (not is_masked))
        return None


def _ahead(graph: Graph, progress: Progress) -> list[WorkNode]:
    """The nodes that workers may still have to run, if nobody sends the run back."""
    if progress.ending:
        return [graph.work[f"{it.partition('.')[0]}_undo"] for it in progress.undoing]
    marks = progress.marks
    ahead = [
        it
        for it in graph.work.values()
        if it.name in graph.static and marks.get(it.name, "active") == "active"
    ]
    for node in ahead:  # which grows
        traits = graph.traits[node.name]
        ahead += [
            child for name in (*traits.spawns, *traits.actions) if (child := graph.work[name]) not in ahead
        ]
    gates = {it.gate for it in ahead if isinstance(it, Applier)}
    ahead += [graph.work[name] for name, it in graph.undos.items() if it.gate in gates]
    return [it for it in ahead if it.role not in HOST_ROLES]


def _changes(graph: Graph, node: WorkNode, offer: _Offer) -> Iterator[str]:
    """Required fields that one side no longer has, between a skill and the run's definition."""
    if missing := fit.lacking(node.output_schema, offer.output):
        yield f"its result has no {missing[0][:100]!r}, which the run's definition requires"
    if isinstance(node, ActionNode):
        for taken in list(offer.inputs.values())[:1]:
            if all(lacked := [fit.lacking(form, node.input_schema) for form in fit.forms_of(taken)]):
                yield f"it requires {lacked[0][0][:100]!r}, which the action's arguments do not have"
    sees = () if isinstance(node, Applier) else graph.traits[node.name].sees
    for taken, source in zip(offer.inputs.values(), sees, strict=False):
        if isinstance(source, str):
            lacked = [fit.lacking(form, graph.output_schema_of(source)) for form in fit.forms_of(taken)]
            if all(lacked):
                yield f"it requires {lacked[0][0][:100]!r}, which '{source}' does not give"


def _name(node: WorkNode) -> str:
    return f"{node.role}/{node.skill}@{node.version}"
