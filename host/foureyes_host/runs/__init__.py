"""Runs: starting them, their steps and gates, and what operators do to one."""
