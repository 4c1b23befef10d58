"""An agent's decision on another step's output."""

from typing import Any

from foureyes.engine import routing
from foureyes.engine.events import Completed
from foureyes.engine.kinds.work import WorkKind
from foureyes.engine.state import StepState
from foureyes.engine.walk import Ending, Walk
from foureyes.errors import Conflict
from foureyes.workflow.definition import ReviewNode


class ReviewKind(WorkKind[ReviewNode]):
    def start(self, walk: Walk, node: ReviewNode, reason: str, feedback: str | None) -> None:
        walk.subject_of(node.name, node.subject)
        super().start(walk, node, reason, feedback)

    def accept(self, walk: Walk, node: ReviewNode, event: Completed, facts: dict[str, Any]) -> None:
        facts["choice"], facts["digest"] = _choice(walk.value(event.output)), walk.digest(node.subject)
        walk.check_duties(event.attempt.principal, "review")

    def follow(self, walk: Walk, node: ReviewNode, step: StepState, how: str) -> None:
        assert step.output is not None
        match _choice(walk.value(step.output)):
            case "approve":
                routing.leave(walk, step, "approved the plan")
            case "request_changes":
                routing.send_back(walk, node.name, step.output)
            case "reject":
                raise Ending("rejected", f"'{node.name}' rejected the plan", step.output)
            case _:
                raise Ending("failed", f"'{node.name}' gave no decision", step.output)

    def check_overridable(self, step: StepState) -> None:
        raise Conflict(
            f"'{step.name}' is an approval, which cannot be overridden. Redrive it or cancel the run."
        )


def _choice(review: Any) -> str | None:
    choice = review.get("decision") if isinstance(review, dict) else None
    return choice if choice in ("approve", "reject", "request_changes") else None
