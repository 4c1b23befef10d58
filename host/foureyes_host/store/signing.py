"""Who signs in a tenant, and what they have signed for. Verifiers work the same out from the records."""

from collections.abc import Iterable
from datetime import datetime

from foureyes.workflow.parts import Data
from foureyes.workflow.rules import ROLE_GROUP


class Key(Data):
    public: str
    added_at: str
    revoked_at: str = ""


class Signer(Data):
    roles: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    keys: dict[str, Key] = {}  # noqa: RUF012  (pydantic copies it)
    """By fingerprint."""

    @property
    def live(self) -> dict[str, str]:
        return {fingerprint: it.public for fingerprint, it in self.keys.items() if not it.revoked_at}

    @property
    def seats(self) -> set[str]:
        """The groups in which their signature counts."""
        return {*self.groups, *(ROLE_GROUP + it for it in self.roles)}


_NOBODY = Signer()


class Signing(Data):
    format: int = 1
    signers: dict[str, Signer] = {}  # noqa: RUF012
    versions: frozenset[str] = frozenset()
    """Of the definitions that were published under signatures."""
    since: datetime | None = None
    """When signatures were last made a rule."""

    def of(self, principal: str) -> Signer:
        return self.signers.get(principal, _NOBODY)

    def holder_of(self, fingerprint: str) -> str | None:
        return next((name for name, it in self.signers.items() if fingerprint in it.keys), None)

    def signs_as(self, principal: str, role: str) -> bool:
        return role in (it := self.of(principal)).roles and bool(it.live)

    @property
    def is_founded(self) -> bool:
        """Whether two administrators can sign."""
        return sum(self.signs_as(it, "admin") for it in self.signers) > 1

    def with_signer(self, principal: str, **changes: object) -> "Signing":
        signer = self.of(principal).model_copy(update=changes)
        return self.model_copy(update={"signers": self.signers | {principal: signer}})

    def revoking(self, principal: str, fingerprints: Iterable[str], at: str) -> "Signing":
        keys = self.of(principal).keys
        ended = {it: keys[it].model_copy(update={"revoked_at": at}) for it in fingerprints}
        return self.with_signer(principal, keys=keys | ended)
