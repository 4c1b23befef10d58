"""A value that a group or a person is asked for."""

from typing import Any

from foureyes.engine.kinds.wait import InputKind
from foureyes.engine.walk import Walk
from foureyes.workflow.parts import REQUESTER
from foureyes.workflow.wait_nodes import FormNode


class FormKind(InputKind[FormNode]):
    def facts(self, walk: Walk, node: FormNode) -> dict[str, Any]:
        return {"group": node.group, "person": person_of(node, walk.run.requester)}


def person_of(node: FormNode, requester: str) -> str | None:
    return requester if node.person == REQUESTER else node.person
