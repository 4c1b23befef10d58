"""The audit agent: it seals each tenant's log, and summarizes each finished run. It has no model."""
