"""The sample workflow: a customer disputes a charge, sends a document, and is refunded under four eyes."""

from foureyes_examples.dispute.skills import app
from foureyes_examples.dispute.workflow import flow

__all__ = ["app", "flow"]
