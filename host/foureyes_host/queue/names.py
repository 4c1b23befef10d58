"""The names of queues. Each kind of delivery has a prefix of its own, so none can pass for another."""

from foureyes.records import AUDIT

LOG_QUEUE = "log:"


def step_queue(role: str, skill: str, version: int) -> str:
    return f"step:{role}/{skill}@{version}"


def agent_queue(agent_type: str, *, stateful: bool = False) -> str:
    """A type may become stateful while runtimes that would not keep its state are still connected."""
    return f"{'stateful' if stateful else 'agent'}:{agent_type}"


def skill_of(queue: str) -> str | None:
    """As ROLE/SKILL@VERSION, for a queue of steps."""
    kind, _, name = queue.partition(":")
    return name if kind == "step" else None


def taker_of(queue: str) -> str:
    """The role or the agent type that takes from it."""
    if skill := skill_of(queue):
        return skill.partition("/")[0]
    return AUDIT if queue == LOG_QUEUE else queue.partition(":")[2]
