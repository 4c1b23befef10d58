"""Turns an AgentChat `GraphFlow` into a workflow.

An `InvalidInput` raised in this package completes the sentence "The GraphFlow cannot be imported:".
"""
