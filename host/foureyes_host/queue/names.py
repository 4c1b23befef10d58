"""The names of queues. Each kind of delivery has a prefix of its own, so none can pass for another."""

LOG_QUEUE = "log:"


def step_queue(role: str, skill: str, version: int) -> str:
    return f"step:{role}/{skill}@{version}"


def agent_queue(agent_type: str, *, stateful: bool = False) -> str:
    """A type may become stateful while runtimes that would not keep its state are still connected."""
    return f"{'stateful' if stateful else 'agent'}:{agent_type}"
