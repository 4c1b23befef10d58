"""Chooses the base of each model call's payload, which repeats the conversation so far.

A step may hold several conversations, as a team does. Its delivery names the latest payload of each in
`bases`. Their bodies are cached here while the step is leased, and are read again if they are not.
"""

from collections import OrderedDict
from typing import NamedTuple

from foureyes import limits
from foureyes_host.store import differences
from foureyes_host.store.deliveries import Delivery
from foureyes_host.store.differences import Difference, Overlap
from foureyes_host.store.ledger import Ledger, Payload
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import rebuild

_ROOM = 32 * limits.MIB
_BASE_BYTES = 400
"""What a cached base takes beside its body."""
_WORTH_SHARING = 200
_NOT_WORTH_KEEPING = 1_024


class _Base(NamedTuple):
    digest: str
    body: bytes
    shared: int
    """With its own base."""
    cost: int
    """Of rebuilding it."""

    def is_superseded(self, by: Overlap) -> bool:
        """By a payload that repeats nearly all of it, or goes on from within what it added."""
        return len(self.body) - by.shared - by.moved <= _NOT_WORTH_KEEPING or 0 < self.shared < by.shared


class Conversations:
    """A batch that is rolled back leaves bodies here that were never stored. No delivery names those."""

    def __init__(self) -> None:
        self._cached: OrderedDict[str, list[_Base]] = OrderedDict()
        self.size = 0

    async def add(self, db: Queries, ledger: Ledger, delivery: Delivery, payload: Payload) -> None:
        """For a payload that the ledger has already, so that no delivery names one that is not stored."""
        digest, _, body = payload
        if not _WORTH_SHARING <= len(body) <= limits.PAYLOAD_BYTES:
            return
        bases = await self._bases_of(db, delivery)
        new = _Base(digest, body, 0, differences.cost_of(0, len(body)))
        if bases:
            base, (shared, moved) = max(
                ((it, differences.overlap(it.body, body)) for it in bases), key=_merit
            )
            dictionary = base.body[differences.dictionary_start(shared) :]
            total = base.cost + differences.cost_of(len(dictionary), len(body) - shared)
            if shared + moved >= _WORTH_SHARING and total <= limits.REBUILD_BYTES:
                frame = differences.compress(dictionary, body[shared:])
                ledger.differences[digest] = Difference(base.digest, shared, frame)
                new = _Base(digest, body, shared, total)
            if base.is_superseded(Overlap(shared, moved)):
                bases.remove(base)
        bases = [new, *bases][: limits.STEP_CONVERSATIONS]
        while sum(len(it.body) for it in bases) > limits.STEP_CONVERSATION_BYTES:
            bases.pop()
        delivery.bases = " ".join(it.digest for it in bases)
        self._keep(delivery.id, bases)

    async def _bases_of(self, db: Queries, delivery: Delivery) -> list[_Base]:
        """The latest comes first. One that cannot be read is left out, so that nothing more depends on it."""
        digests = (delivery.bases or "").split()
        known = {it.digest: it for it in self._cached.get(delivery.id, ())}
        missing = [(delivery.run_id or "", it) for it in digests if it not in known]
        while missing:
            rebuilt = await rebuild(db, missing)
            known |= {key[1]: _Base(key[1], *it) for key, it in zip(missing, rebuilt, strict=False) if it}
            del missing[: len(rebuilt)]
        return [known[it] for it in digests if it in known]

    def _keep(self, delivery_id: str, bases: list[_Base]) -> None:
        self.forget(delivery_id)
        self._cached[delivery_id] = bases
        self.size += _size_of(bases)
        while self.size > _ROOM:
            self.forget(next(iter(self._cached)))

    def forget(self, delivery_id: str) -> None:
        self.size -= _size_of(self._cached.pop(delivery_id, []))


def _merit(candidate: tuple[_Base, Overlap]) -> int:
    """A shared start counts double, as it is certain and costs nothing to rebuild."""
    shared, moved = candidate[1]
    return 2 * shared + moved


def _size_of(bases: list[_Base]) -> int:
    return sum(_BASE_BYTES + len(it.body) for it in bases)
