"""Builds a definition from an app's skills."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from foureyes.errors import InvalidInput
from foureyes.money import Money
from foureyes.outputs import Review
from foureyes.skills import AgentSkill, Effect, Skill
from foureyes.workflow.definition import (
    REQUEST,
    Definition,
    EffectNode,
    EndNode,
    GateNode,
    Node,
    Retry,
    ReviewNode,
    StepNode,
    explain,
    version_of,
)
from foureyes.workflow.graph import Graph


@dataclass(frozen=True)
class Ref:
    """A node of the workflow, or its request."""

    name: str


@dataclass(frozen=True)
class Tiers:
    """How many people must approve an amount: `quorums` maps the top of each tier to its quorum."""

    field: str
    quorums: Mapping[Money, int]
    above: str = "rejected"


class Workflow:
    """Made by `App.workflow`. A node with no `after` follows the one added before it."""

    request = Ref(REQUEST)

    def __init__(self, name: str, *, owner: str, input: Any) -> None:
        self.name = name
        self._owner = owner
        self._input = input
        self._nodes: dict[str, Node] = {}

    def step(
        self,
        skill: Skill,
        *,
        name: str | None = None,
        after: Ref | None = None,
        when: str | None = None,
        sees: Sequence[Ref] | None = None,
        retry: Retry | None = None,
        timeout: str | timedelta | None = None,
    ) -> Ref:
        """Run a skill on the outputs that it `sees`, which fill its parameters in order.

        By default it sees the output before it. An effect always sees what the nearest gate approved.
        """
        path = self._path(after)
        fields = {"name": name or skill.name, "when": when, "retry": retry, "timeout": timeout}
        if isinstance(skill, Effect):
            gate = next((node for node in path if isinstance(node, GateNode)), None)
            if gate is None or sees is not None:
                raise InvalidInput(f"The effect '{skill.name}' must come after a gate, and takes no `sees`.")
            return self._add(EffectNode, path, **fields, **_work(skill, [gate.subject]), gate=gate.name)
        if sees is None:
            before = next((node.name for node in path if not isinstance(node, GateNode)), REQUEST)
            sees = [Ref(before)] if skill.inputs or isinstance(skill, AgentSkill) else []
        return self._add(StepNode, path, **fields, **_work(skill, [ref.name for ref in sees]))

    def review(
        self,
        skill: Skill,
        *,
        subject: Ref,
        name: str | None = None,
        after: Ref | None = None,
        when: str | None = None,
        sees: Sequence[Ref] = (),
        policy: str = "",
        redo: Ref | None = None,
        max_rounds: int = 3,
        retry: Retry | None = None,
        timeout: str | timedelta | None = None,
    ) -> Ref:
        """Have an agent approve `subject`, reject it, or send the run back to `redo` for changes."""
        if not Review.model_fields.keys() <= skill.output.json_schema().get("properties", {}).keys():
            raise InvalidInput(f"The skill '{skill.name}' must return a Review to be used as one.")
        return self._add(
            ReviewNode,
            self._path(after or subject),
            name=name or skill.name,
            when=when,
            subject=subject.name,
            policy=policy,
            redo=(redo or subject).name,
            max_rounds=max_rounds,
            retry=retry,
            timeout=timeout,
            **_work(skill, [ref.name for ref in (subject, *sees)]),
        )

    def gate(
        self,
        name: str,
        *,
        subject: Ref,
        group: str,
        after: Ref | None = None,
        when: str | None = None,
        quorum: int | None = None,
        tiers: Tiers | None = None,
        expires: str | timedelta | None = None,
        redo: Ref | None = None,
        max_rounds: int = 3,
    ) -> Ref:
        """Wait until enough people of `group` approve `subject`: one, `quorum`, or as `tiers` say."""
        if tiers and quorum is not None:
            raise InvalidInput(f"The gate '{name}' takes a quorum or tiers, not both.")
        table = tiers and {
            "field": tiers.field,
            "tiers": [{"up_to": top, "quorum": people} for top, people in tiers.quorums.items()],
            "above": tiers.above,
        }
        return self._add(
            GateNode,
            self._path(after),
            name=name,
            when=when,
            subject=subject.name,
            group=group,
            quorum=table or quorum,
            expires=expires,
            redo=(redo or subject).name,
            max_rounds=max_rounds,
        )

    def end(self, stop_reason: str, *, after: Ref | None = None, when: str | None = None) -> None:
        """End the run with this stop reason. A step that nothing follows ends it as `completed`."""
        self._add(
            EndNode, self._path(after), name=f"end_{len(self._nodes)}", when=when, stop_reason=stop_reason
        )

    def definition(self) -> Definition:
        """The workflow as data, checked as the host will check it."""
        definition = Definition.from_data(
            {
                "name": self.name,
                "owner": self._owner,
                "input_schema": TypeAdapter(self._input).json_schema(),
                "nodes": tuple(self._nodes.values()),
            }
        )
        Graph(definition, version_of(definition.canonical()))
        return definition

    def _path(self, after: Ref | None) -> list[Node]:
        """The nodes that lead to a new one, nearest first."""
        name = after.name if after else next(reversed(self._nodes), None)
        path = []
        while name is not None:
            if name not in self._nodes:
                raise InvalidInput(f"'{name}' is not a node of the workflow '{self.name}'.")
            path.append(self._nodes[name])
            name = path[-1].after
        return path

    def _add(
        self,
        kind: type[StepNode | ReviewNode | EffectNode | GateNode | EndNode],
        path: Sequence[Node],
        **fields: Any,
    ) -> Ref:
        name = fields["name"]
        if name in self._nodes:
            raise InvalidInput(
                f"The workflow '{self.name}' has a node '{name}' already. Pass another `name`."
            )
        given = {field: value for field, value in fields.items() if value is not None}
        try:
            self._nodes[name] = kind.model_validate({**given, "after": path[0].name if path else None})
        except ValidationError as error:
            raise InvalidInput(
                f"The workflow '{self.name}' is not valid at '{name}': {explain(error)}."
            ) from None
        return Ref(name)


def _work(skill: Skill, sees: Sequence[str]) -> dict[str, Any]:
    if len(sees) != len(skill.inputs) and not isinstance(skill, AgentSkill):
        raise InvalidInput(
            f"The skill '{skill.name}' takes {len(skill.inputs)} inputs and would see {len(sees)}. "
            "List one source for each parameter in `sees`."
        )
    return {
        "role": skill.role,
        "skill": skill.name,
        "version": skill.version,
        "sees": sees,
        "prompt": skill.prompt,
        "tools": [tool.name for tool in skill.tools],
        "output_schema": skill.output.json_schema(mode="serialization"),
    }
