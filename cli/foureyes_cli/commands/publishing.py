"""Proposing workflows in one tenant, where a parent pins the published version of each of its children."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foureyes.client.values import Change
from foureyes.records import CHANGE

if TYPE_CHECKING:
    from foureyes.client.client import Client
    from foureyes.workflow.definition import Definition


@dataclass(frozen=True)
class Proposal:
    name: str
    version: str | None
    """With its children pinned, which is not known while it waits for one."""
    change: Change | None
    waits_for: dict[str, Change | None]
    """The children that kept it from being proposed, each with its own open proposal, if it has one."""


def version(definition: "Definition") -> str:
    from foureyes.workflow.definition import version_of

    return version_of(definition.canonical())


def unpinned_children(definition: "Definition") -> list[str]:
    from foureyes.workflow.wait_nodes import RunNode

    names = {it.workflow for it in definition.nodes if isinstance(it, RunNode) and it.version is None}
    return sorted(names - {definition.name})


def children_first(definitions: Sequence["Definition"]) -> list["Definition"]:
    """Otherwise in the order given. A circle of workflows is cut where it is entered."""
    left, ordered = {it.name: it for it in definitions}, []

    def place(name: str) -> None:
        if definition := left.pop(name, None):
            for child in unpinned_children(definition):
                place(child)
            ordered.append(definition)

    for each in definitions:
        place(each.name)
    return ordered


async def propose(client: "Client", definitions: Sequence["Definition"]) -> AsyncIterator[Proposal]:
    """A parent is held back while a child is about to change, since it would pin the older version."""
    changing = await _open_proposals(client) if any(map(unpinned_children, definitions)) else {}
    for each in definitions:
        if waits_for := {it: changing[it] for it in unpinned_children(each) if it in changing}:
            changing[each.name] = None
            yield Proposal(each.name, None, None, waits_for)
            continue
        if change := await client.publish_workflow(each):
            changing[each.name] = change
        else:
            changing.pop(each.name, None)  # what is published is what this app has
        yield Proposal(each.name, await _pinned_version(client, each, change), change, {})


async def _open_proposals(client: "Client") -> dict[str, Change | None]:
    current = {it.name: it.version for it in await client.list_workflows()}
    return {
        it.subject["workflow"]: Change(it.run_id, it.gate_id, it.digest, it.tenant)
        for it in await client.list_gates(brief=True)
        if it.workflow == CHANGE
        and (it.subject or {}).get("change") == "workflow"
        and it.subject["version"] != current.get(it.subject["workflow"])
    }


async def _pinned_version(client: "Client", definition: "Definition", change: Change | None) -> str:
    if all(it.kind != "run" for it in definition.nodes):
        return version(definition)
    if change is None:
        return (await client.get_workflow(definition.name)).version
    return str((await client.get_run(change.run_id)).input["version"])
