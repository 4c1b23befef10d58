"""What a service's method is told about its call."""

from collections.abc import Mapping
from dataclasses import dataclass

from foureyes.net import wire
from foureyes_host.access import Caller


@dataclass(frozen=True, slots=True)
class Call:
    caller: Caller
    token: str
    """A stream checks this again as it goes, so that revoking the key ends it."""
    headers: Mapping[str, str | bytes]

    @property
    def unmasks(self) -> bool:
        return self.headers.get(wire.UNMASK_HEADER) == "true"

    def tenant(self, named: str) -> str:
        return self.caller.tenant(named)
