"""Messages between agents: publishes, calls, subscriptions and state."""
