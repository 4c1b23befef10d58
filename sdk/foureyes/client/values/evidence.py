"""What an auditor sees."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Summary:
    """The audit agent's account of a finished run."""

    run_id: str
    length: int
    head: str
    fault: str | None
    body: bytes


@dataclass(frozen=True, slots=True)
class Log:
    size: int
    sealed: int
    sealed_at: str | None
    checkpoint: str | None
    alarm: str | None
    """Why the audit agent refuses to sign."""
    copied: int | None = None
    """How many records the latest copied checkpoint seals. `None` if the agent makes no copies."""
    stamped: int | None = None
    copy_fault: str | None = None
    stamp_fault: str | None = None
