"""The sample workflow: invoices are matched with contracts, and the clean ones posted to a ledger."""

from foureyes_examples.reconcile.skills import app
from foureyes_examples.reconcile.workflow import flow

__all__ = ["app", "flow"]
