"""Changes to a tenant's keys, workflows and rules. One administrator proposes, and another agrees."""
