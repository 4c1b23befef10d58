"""A value that someone sends to a run. It is kept until a wait takes it, and is never a vote."""

from typing import Any

from foureyes import limits
from foureyes.engine.events import Input
from foureyes.engine.kinds.wait import InputKind, close, go_on
from foureyes.engine.state import StepState
from foureyes.engine.walk import Walk
from foureyes.workflow.wait_nodes import EventNode


class EventKind(InputKind[EventNode]):
    def facts(self, walk: Walk, node: EventNode) -> dict[str, Any]:
        return {"event": node.event_name}

    def begin(self, walk: Walk, node: EventNode, step: StepState) -> None:
        walk.progress.listening = [*walk.progress.listening, [node.event_name, step.key]]
        if len(walk.progress.listening) > limits.EVENT_WAITS:
            raise walk.ending("failed", f"it would wait for more than {limits.EVENT_WAITS:,} events at once")


def deliver(walk: Walk) -> None:
    """The oldest event goes to the wait that has been open longest."""
    progress = walk.progress
    while progress.kept and not walk.is_over:
        first = {it[0]: it[1] for it in reversed(progress.listening)}
        if (event := next((it for it in progress.kept if it[0] in first), None)) is None:
            return
        progress.kept = [it for it in progress.kept if it is not event]
        name, digest, size, sender = event
        go_on(
            walk, close(walk, walk.step(first[name]), "done", Input(digest, size, [sender])), "had its event"
        )
