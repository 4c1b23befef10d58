"""The log: ordering it, having it sealed, and reading it."""
