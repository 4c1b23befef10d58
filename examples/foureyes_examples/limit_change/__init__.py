"""The sample workflow: a request in free text changes a daily transfer limit, under four eyes."""

from foureyes_examples.limit_change.skills import app
from foureyes_examples.limit_change.workflow import flow

__all__ = ["app", "flow"]
