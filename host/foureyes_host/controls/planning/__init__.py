"""The planner: a model drafts a workflow, the host checks it, and people approve it before it runs."""
