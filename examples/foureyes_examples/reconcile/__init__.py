"""The sample workflow: invoices are matched with contracts, and the clean ones posted to a ledger."""
