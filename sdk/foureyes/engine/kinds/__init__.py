"""What each kind of node does in a run, by its class in the definition."""

from typing import Any

from foureyes.engine.kinds.child_run import ChildRunKind
from foureyes.engine.kinds.effect import EffectKind
from foureyes.engine.kinds.event import EventKind
from foureyes.engine.kinds.form import FormKind
from foureyes.engine.kinds.gate import GateKind
from foureyes.engine.kinds.review import ReviewKind
from foureyes.engine.kinds.timer import TimerKind
from foureyes.engine.kinds.wait import WaitKind
from foureyes.engine.kinds.work import WorkKind
from foureyes.engine.walk import NodeKind
from foureyes.workflow import definition as nodes
from foureyes.workflow import wait_nodes as waits

WORK: dict[type, WorkKind[Any]] = {
    nodes.StepNode: WorkKind(),
    nodes.ChildNode: WorkKind(),
    nodes.ReviewNode: ReviewKind(),
    nodes.EffectNode: EffectKind(),
    nodes.ActionNode: EffectKind(),
}
"""Those that workers run."""

WAITS: dict[type, WaitKind[Any]] = {
    waits.EventNode: EventKind(),
    waits.FormNode: FormKind(),
    waits.TimerNode: TimerKind(),
    waits.RunNode: ChildRunKind(),
}
"""Those that a running step may also ask for."""

KINDS: dict[type, NodeKind[Any]] = {**WORK, **WAITS, nodes.GateNode: GateKind()}
"""An ending never starts, so it is not here."""
