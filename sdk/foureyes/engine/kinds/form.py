"""A value that a group or a person is asked for."""

from collections.abc import Collection
from typing import Any

from foureyes.engine import ending
from foureyes.engine.events import Filled
from foureyes.engine.kinds.wait import InputKind, close, go_on
from foureyes.engine.walk import Walk
from foureyes.errors import Conflict, Refused
from foureyes.workflow.parts import REQUESTER
from foureyes.workflow.wait_nodes import FormNode


class FormKind(InputKind[FormNode]):
    def facts(self, walk: Walk, node: FormNode) -> dict[str, Any]:
        return {"group": node.group, "person": person_of(node, walk.run.requester)}


def person_of(node: FormNode, requester: str) -> str | None:
    return requester if node.person == REQUESTER else node.person


def objection(node: FormNode, requester: str, who: str, groups: Collection[str]) -> str | None:
    """Why this person may not fill it in."""
    if node.group in groups or person_of(node, requester) == who:
        return None
    asked = f"the group '{node.group}'" if node.group else person_of(node, requester)
    return f"This form is for {asked}, and not for {who}."


def fill(walk: Walk, event: Filled) -> None:
    node, who = walk.graph.wait_of(event.name), event.input.authors[0]
    if not isinstance(node, FormNode):
        raise Conflict(f"'{event.name}' is not a form.")
    if sentence := objection(node, walk.run.requester, who, event.groups):
        raise Refused(sentence)
    ending.catch_up(walk, [walk.step(key := f"{event.name}.{event.round}")])
    if (step := walk.step(key)).state != "waiting":
        how = {"done": "has been filled in already", "expired": "has expired"}.get(step.cause or "")
        walk.refusal = Conflict(f"This form {how or 'has been withdrawn'}.")
        return
    go_on(walk, close(walk, step, "done", event.input, who, groups=list(event.groups)), "was filled in")
