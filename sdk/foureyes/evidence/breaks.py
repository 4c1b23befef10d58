"""A place where a log does not go on from what had been signed, as the audit agent describes it."""

import re
from dataclasses import asdict, dataclass
from typing import Self

from foureyes.errors import InvalidInput
from foureyes.text.wording import counted

REASON_CHARS = 200

_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z"
_NUMBER = "(0|[1-9][0-9]{0,17})"
_LINE = (
    f"break at=({_TIME}) sealed={_NUMBER} root=([A-Za-z0-9+/]{{43}}=) sealed_at=({_TIME}|-) kept={_NUMBER} "
    f"kept_at=({_TIME}|-) unvouched={_NUMBER} by=(\\S+) reason=(.+)"
)


@dataclass(frozen=True, order=True)
class Break:
    at: str
    """When the holder of the agent's volume accepted it."""
    sealed: int
    root: str
    sealed_at: str
    """The last checkpoint before it. Like `kept_at`, the time is `-` if the size is 0."""
    kept: int
    kept_at: str
    """The last checkpoint that the log still extends."""
    unvouched: int
    """Records past `kept` that are dated before `sealed_at`. They may have been signed, or altered."""
    by: str
    """The operator who had sealing go on."""
    reason: str

    def __str__(self) -> str:
        return "break " + " ".join(f"{name}={value}" for name, value in asdict(self).items())

    @classmethod
    def parse(cls, line: str) -> Self:
        if (match := re.fullmatch(_LINE, line)) is None:
            raise InvalidInput("has a break that cannot be read")
        at, sealed, root, sealed_at, kept, kept_at, unvouched, by, reason = match.groups()
        return cls(at, int(sealed), root, sealed_at, int(kept), kept_at, int(unvouched), by, reason)

    @property
    def account(self) -> str:
        """In sentences, for an auditor."""
        text = f"Before {self.at}, the audit agent had signed {self.sealed:,} records (root {self.root}). "
        if self.kept == self.sealed:
            text += "It then raised an alarm, but the log still starts with all of them. "
        else:
            text += (
                f"Only the first {self.kept:,} are shown to be still in the log. The other "
                f"{self.sealed - self.kept:,}, signed from {self.kept_at if self.kept else 'the start'} "
                f"to {self.sealed_at}, are lost or replaced. "
            )
        if self.unvouched:
            held = counted(self.unvouched, "record")
            text += f"The log has {held} from that time, which may have been altered. "
        return f"{text}The agent's keeper and {self.by} had sealing go on, for this reason: {self.reason}"
