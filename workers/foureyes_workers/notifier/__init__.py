"""Posts signed webhooks when a gate or a run needs a person. docs/notifications.md has the contract."""
