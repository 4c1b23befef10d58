"""The HTTP API: a client of the host that holds no key, and passes on each caller's token."""
