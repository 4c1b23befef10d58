"""RFC 6962 Merkle trees. A span is the leaves from its start up to its end."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

Span = tuple[int, int]
EMPTY = sha256().digest()

KEPT_LEAVES = 64
"""A host keeps the hash of each whole subtree of this many leaves or more, and computes the rest."""


def leaf_hash(line: bytes) -> bytes:
    return sha256(b"\0" + line).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def fold(hashes: Sequence[bytes]) -> bytes:
    """The hash of a span, from those of its whole subtrees."""
    root = hashes[-1] if hashes else EMPTY
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


def subtrees(start: int, end: int) -> Iterator[Span]:
    """The fewest whole subtrees that cover a span."""
    while start < end:
        width = 1 << (end - start).bit_length() - 1
        width = min(width, start & -start or width)
        yield start, start + width
        start += width


class Frontier:
    """A tree as the hashes of its whole subtrees, which is all that adding to it needs."""

    def __init__(self, size: int = 0, hashes: Sequence[bytes] = ()) -> None:
        self.size, self.hashes = size, list(hashes)
        self.kept: dict[Span, bytes] = {}
        """The subtrees of `KEPT_LEAVES` or more that adding has completed."""

    def add(self, hash: bytes, width: int = 1) -> None:
        """A leaf, or a whole subtree whose width divides the size."""
        size = self.size = self.size + width
        while not size & width:
            hash, width = sha256(b"\1" + self.hashes.pop() + hash).digest(), width * 2
            if width >= KEPT_LEAVES:
                self.kept[size - width, size] = hash
        self.hashes.append(hash)

    @property
    def root(self) -> bytes:
        return fold(self.hashes)


def _descend(size: int, inside: int, until: int) -> tuple[Span, list[Span]]:
    """From the root towards a leaf, until the span ends at `until`. Gives it, and the spans passed by."""
    start, end, passed = 0, size, []
    while end - start > 1 and end != until:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        passed.append((middle, end) if inside < middle else (start, middle))
        start, end = (start, middle) if inside < middle else (middle, end)
    return (start, end), passed[::-1]


def inclusion_spans(index: int, size: int) -> list[Span]:
    """Those whose hashes make the audit path."""
    return _descend(size, index, -1)[1]


def consistency_spans(old: int, new: int) -> list[Span]:
    last, passed = _descend(new, old - 1, old)
    return [last, *passed] if last[0] else passed


def is_included(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or len(proof) != len(spans := inclusion_spans(index, size)):
        return False
    for (start, _), hash in zip(spans, proof, strict=True):
        leaf = node_hash(hash, leaf) if start < index else node_hash(leaf, hash)
    return leaf == root and all(len(it) == len(EMPTY) for it in (root, *proof))


def is_consistent(old: int, old_root: bytes, new: int, new_root: bytes, proof: Sequence[bytes]) -> bool:
    """Whether the tree of `new` leaves starts with that of `old`. An empty tree proves nothing."""
    if not 0 < old <= new or len(proof) != len(consistency_spans(old, new)):
        return False
    last, passed = _descend(new, old - 1, old)
    before = after = proof[0] if last[0] else old_root
    for (start, _), hash in zip(passed, proof[bool(last[0]) :], strict=True):
        if start < old:
            before, after = node_hash(hash, before), node_hash(hash, after)
        else:
            after = node_hash(after, hash)
    return (before, after) == (old_root, new_root)
