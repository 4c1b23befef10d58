"""The steps of the planner's workflow that the host runs itself."""

from typing import Any

import orjson
from pydantic import ValidationError

from foureyes.codec import exact_json, payloads
from foureyes.errors import Conflict, InvalidInput, Stale
from foureyes.ids import StepId
from foureyes.records import PLANNED
from foureyes.workflow.definition import Definition, version_of
from foureyes.workflow.drafts import Draft, DraftNode
from foureyes.workflow.graph import Graph
from foureyes.workflow.parts import REQUEST
from foureyes.workflow.problems import explain
from foureyes.workflow.rules import Planning
from foureyes_host.commit.batch import Batch
from foureyes_host.controls.planning.actions import actions_in_words
from foureyes_host.controls.planning.compile import check_inputs, compile_draft, usable
from foureyes_host.runs.signatures import UNSIGNED_APPROVAL
from foureyes_host.runs.submit import Submit
from foureyes_host.store.guards import check_guards, load_guards
from foureyes_host.store.live_run import LiveRun
from foureyes_host.store.tenants import load_skills


async def check_plan(batch: Batch, run: LiveRun, step: StepId, drafted: Any, brief: Any) -> Any:
    """A review. If it approves, it holds all that would run, for people to approve in turn."""
    rules = batch.tenants[run.tenant].rules.planning
    skills = usable(await load_skills(batch.db, run.tenant), rules)
    guards = await load_guards(batch.db, run.tenant)
    try:
        payloads.check_values(drafted, "draft")
        draft = Draft.model_validate(drafted)
        graph = compile_draft(draft, skills, rules, {skill: it.guard for skill, it in guards.items()})
        check_inputs(draft, skills, brief["request"])
        check_guards(graph, guards)
    except (ValidationError, InvalidInput, Conflict) as error:
        problem = explain(error) if isinstance(error, ValidationError) else str(error)
        return {"decision": "request_changes", "justification": problem, "citations": ["draft"]}
    return {
        "decision": "approve",
        "citations": ["draft", REQUEST],
        "goal": brief["goal"],
        "request": brief["request"],
        "reason": draft.reason,
        "outline": [*map(_in_words, draft.nodes), *actions_in_words(graph)],
        "rules": _version(rules),
        "version": graph.version,
        "definition": graph.definition.brief(),
    }


async def start_plan(batch: Batch, run: LiveRun, step: StepId, plan: Any) -> Any:
    graph = Graph(Definition.from_data(plan["definition"]))
    try:
        if plan["rules"] != _version(batch.tenants[run.tenant].rules.planning):
            raise Conflict("Plan again.")
        check_guards(graph, await load_guards(batch.db, run.tenant))
    except Conflict as error:
        raise Stale(f"The tenant's rules have changed since this plan was checked. {error}") from None
    approval = run.steps[f"{step.name}.{step.round}"].approval
    if batch.tenants[run.tenant].rules.signed and approval not in run.state.progress.signed_gates:
        raise Stale(UNSIGNED_APPROVAL)
    body = exact_json.dumps(plan["request"])
    submit = Submit(run.state.requester, run.tenant, PLANNED, body)
    return {"run_id": (await submit.start_own(batch, graph, str(step), run.state.progress.authors)).state.id}


def _in_words(node: DraftNode) -> str:
    does = f"runs {node.skill} on" if node.kind == "step" else "asks people to approve"
    after = f", after {' and '.join(node.after)}" * bool(node.after)
    when = f", when {node.when}" * bool(node.when)
    return f"{node.name} {does} {' and '.join(node.sees) or 'nothing'}{after}{when}"


def _version(rules: Planning) -> str:
    return version_of(orjson.dumps(rules.model_dump(mode="json"), option=orjson.OPT_SORT_KEYS))
