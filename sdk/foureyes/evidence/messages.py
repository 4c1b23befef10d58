"""What the host and the audit agent say to each other."""

from pydantic import BaseModel


class LogGrew(BaseModel):
    """The host publishes this for each new stretch of a log, and the next only when this is handled."""

    tenant: str
    start: int
    end: int
    sealed: int
    """The size of the latest checkpoint that the host holds."""


class Attest(BaseModel):
    """Asks for a statement of how long these chains are."""

    tenant: str
    chains: list[str]


class Seal(BaseModel):
    """The answer to either. With an alarm, it has nothing else."""

    alarm: str = ""
    checkpoint: str = ""
    statement: str = ""
    subtrees: list[tuple[int, int, str]] = []
    """The start, the end and the hash in hex of those that the host has yet to keep."""
