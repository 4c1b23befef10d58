"""Trying a draft of a workflow on past runs."""
