"""The inbox, a gate, and voting."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from starlette.responses import Response

from foureyes.client.client import Choice
from foureyes.client.values import Gate
from foureyes.errors import FoureyesError, NotFound
from foureyes.ids import StepId
from foureyes.records import CHANGE, HOST_WORKFLOWS, ROLLBACK, EventType, Record
from foureyes.skills.citations import clause_texts
from foureyes.workflow.parts import REQUEST
from foureyes_console.differences import Line, brief, differences
from foureyes_console.visit import Visit, action, page

_PAGE = 50
_RESULTS = (EventType.STEP_COMPLETED, EventType.STEP_OVERRIDDEN)
_RECEIPTS = {
    "approve": "Your approval is recorded.",
    "reject": "Your rejection is recorded.",
    "request_changes": "Your request for changes is recorded.",
}


class Reasoning(NamedTuple):
    """An agent's decision that led to the gate."""

    step: StepId
    principal: str
    output: dict[str, Any]
    citations: dict[str, Any]
    """What each points at."""


@page("/inbox")
async def inbox(visit: Visit) -> Response:
    gates = await visit.client.inbox(limit=_PAGE + 1, brief=True)
    return visit.show("inbox", gates=gates[:_PAGE], has_more=len(gates) > _PAGE, is_mine=True)


@page("/gates")
async def open_gates(visit: Visit) -> Response:
    gates = await visit.client.list_gates(limit=_PAGE + 1, after=visit.text("after"), brief=True)
    return visit.show("inbox", gates=gates[:_PAGE], has_more=len(gates) > _PAGE, is_mine=False)


@page("/gates/{gate}")
async def gate(visit: Visit) -> Response:
    return await _show(visit)


@action("/gates/{gate}/vote")
async def vote(visit: Visit) -> Response:
    choice = cast(Choice, visit.text("choice"))  # the host checks it
    try:
        run = await visit.client.vote(
            visit.part("gate"), choice, digest=visit.text("digest"), reason=visit.text("reason")
        )
    except FoureyesError as error:
        return await _show(visit, error)
    back = visit.url("runs", run.run_id)
    if run.unchanged:
        return visit.go_unchanged(back, run.unchanged)
    is_action = "-" in visit.part("gate")  # no other gate has a number
    sequel = " It goes back to the agent, with your reason." if is_action and choice != "approve" else ""
    return visit.go(back, _RECEIPTS[choice] + sequel)


async def _show(visit: Visit, problem: FoureyesError | None = None) -> Response:
    if (id := StepId.parse(visit.part("gate"))) is None or not id.run_id:
        raise NotFound("There is no such gate.")
    rounds = await visit.client.list_gates(id.run_id, after=f"{id.run_id}.{id.name}.", limit=1)
    found = next((it for it in rounds if it.gate_id == str(id)), None)
    if found is None:
        if problem:
            raise problem
        return visit.go(visit.url("runs", id.run_id), "That gate is not open. This is its run.")
    story = [it async for it in visit.client.story(id.run_id, follow=False, spawned=False)]
    definition = await visit.client.get_definition(id.run_id)
    return visit.show(
        "gate",
        problem,
        gate=found,
        is_own=found.workflow in HOST_WORKFLOWS,
        is_rollback=found.workflow == ROLLBACK and found.subject is not None,
        votes=[it for it in story if it.event_type == EventType.VOTE_CAST and it.data["gate"] == str(id)],
        has_altered_result=any(it.is_altered and it.event_type in _RESULTS for it in story),
        reasonings=list(_reasonings(story, definition, found)),
        differences=await _differences(visit, found),
    )


def _reasonings(story: Sequence[Record], definition: Any, gate: Gate) -> Iterator[Reasoning]:
    """The last round of each step that cites something, latest first."""
    policies = {node["name"]: node.get("policy", "") for node in definition["nodes"]}
    outputs: dict[str, Any] = {REQUEST: gate.request}
    latest: dict[str, Reasoning] = {}
    for record in story:
        if record.event_type in _RESULTS and (step := StepId.parse(record.data["step"])):
            output = record.payload
            if isinstance(output, dict) and isinstance(cited := output.get("citations"), list):
                clauses = clause_texts(policies.get(step.name, ""))
                citations = {it: clauses.get(it) or _cited(outputs, it) for it in map(str, cited)}
                said = {name: value for name, value in output.items() if name != "citations"}
                latest[step.name] = Reasoning(step, record.principal, said, citations)
            outputs[step.name] = output
    return reversed(latest.values())


def _cited(outputs: Mapping[str, Any], citation: str) -> Any:
    """`None` for a step's whole output, which has a page of its own."""
    value: Any = outputs if "." in citation or citation == REQUEST else None
    for key in citation.split("."):
        if isinstance(value, list):
            value = {str(number): it for number, it in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value


async def _differences(visit: Visit, gate: Gate) -> list[Line]:
    match gate.subject if gate.workflow == CHANGE else None:
        case {"change": "rules", "replaces": old, "rules": new}:
            return differences(old, new)
        case {"change": "workflow", "workflow": name, "replaces": str(old), "definition": new}:
            for version in await visit.client.list_versions(name):
                if version.version == old:
                    return differences(brief(version.definition), brief(new))
    return []
