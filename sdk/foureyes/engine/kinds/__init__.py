"""What each kind of node does in a run, by its class in the definition."""

from typing import Any

from foureyes.engine.kinds.effect import EffectKind
from foureyes.engine.kinds.gate import GateKind
from foureyes.engine.kinds.review import ReviewKind
from foureyes.engine.kinds.work import WorkKind
from foureyes.engine.walk import NodeKind
from foureyes.workflow.definition import ActionNode, ChildNode, EffectNode, GateNode, ReviewNode, StepNode

WORK: dict[type, WorkKind[Any]] = {
    StepNode: WorkKind(),
    ChildNode: WorkKind(),
    ReviewNode: ReviewKind(),
    EffectNode: EffectKind(),
    ActionNode: EffectKind(),
}
"""Those that workers run."""

KINDS: dict[type, NodeKind[Any]] = {**WORK, GateNode: GateKind()}
"""An ending never starts, so it is not here."""
