"""The role agents, and the model calls of their skills."""
