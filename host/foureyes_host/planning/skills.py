"""The steps of the planner's workflow that the host runs itself."""

from typing import Any

import orjson
from pydantic import ValidationError

from foureyes.errors import InvalidInput, Stale
from foureyes.ids import StepId
from foureyes.workflow.definition import Definition, explain, version_of
from foureyes.workflow.drafts import Draft, DraftNode
from foureyes.workflow.graph import Graph
from foureyes.workflow.rules import Planning
from foureyes_host.batch import Batch
from foureyes_host.commands.runs import Submit
from foureyes_host.planning.compile import NAME, check_inputs, compile_draft, usable
from foureyes_host.planning.start import store
from foureyes_host.store.runs import LiveRun
from foureyes_host.store.tenants import load_rules, load_skills


async def check_plan(batch: Batch, run: LiveRun, step: StepId, drafted: Any, brief: Any) -> Any:
    """A review. If it approves, it holds all that would run, for people to approve in turn."""
    rules = (await load_rules(batch.connection, run.tenant)).planning
    skills = usable(await load_skills(batch.connection, run.tenant), rules)
    try:
        draft = Draft.model_validate(drafted)
        graph = compile_draft(draft, skills, rules, run.state.requester)
        check_inputs(draft, skills, brief["request"])
    except (ValidationError, InvalidInput) as error:
        problem = explain(error) if isinstance(error, ValidationError) else str(error)
        return {"decision": "request_changes", "justification": problem}
    return {
        "decision": "approve",
        "goal": brief["goal"],
        "request": brief["request"],
        "reason": draft.reason,
        "outline": [_in_words(node) for node in draft.nodes],
        "rules": _version(rules),
        "version": graph.version,
        "definition": graph.definition.model_dump(mode="json", exclude_defaults=True)
        | {
            "nodes": [
                {"kind": it.kind, **it.model_dump(mode="json", exclude_defaults=True)}
                for it in graph.definition.nodes
            ]
        },
    }


async def start_plan(batch: Batch, run: LiveRun, step: StepId, plan: Any) -> Any:
    if plan["rules"] != _version((await load_rules(batch.connection, run.tenant)).planning):
        raise Stale("The tenant's rules have changed since this plan was checked. Plan again.")
    graph = await store(batch, Graph(Definition.from_data(plan["definition"])))
    submit = Submit(run.state.requester, run.tenant, NAME, orjson.dumps(plan["request"]), "", "")
    return {"run_id": (await submit.start(batch, graph, str(step))).state.id}


def _in_words(node: DraftNode) -> str:
    does = f"runs {node.skill} on" if node.kind == "step" else "asks people to approve"
    after = f", after {' and '.join(node.after)}" * bool(node.after)
    return f"{node.name} {does} {' and '.join(node.sees) or 'nothing'}{after}" + f", when {node.when}" * bool(
        node.when
    )


def _version(rules: Planning) -> str:
    return version_of(orjson.dumps(rules.model_dump(mode="json"), option=orjson.OPT_SORT_KEYS))
