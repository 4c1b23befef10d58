"""Addresses, TLS, and what both ends of a connection agree on."""
