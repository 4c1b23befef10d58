"""What each kind of node does in a run, by its class in the definition."""

from typing import Any

from foureyes.engine.kinds.effect import Effect
from foureyes.engine.kinds.gate import Gate
from foureyes.engine.kinds.review import Review
from foureyes.engine.kinds.work import Work
from foureyes.engine.walk import Kind
from foureyes.workflow.definition import ChildNode, EffectNode, GateNode, ReviewNode, StepNode

WORK: dict[type, Work[Any]] = {
    StepNode: Work(),
    ChildNode: Work(),
    ReviewNode: Review(),
    EffectNode: Effect(),
}
"""Those that workers run."""

KINDS: dict[type, Kind[Any]] = {**WORK, GateNode: Gate()}
"""An ending never starts, so it is not here."""
