"""Workflow definitions: the data, how it is built, and how it is checked."""
