"""Holds a bundle, once it is known to be as sealed, against the copies of its tenant's checkpoints."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from os import PathLike
from typing import NamedTuple, Self

from foureyes.errors import InvalidInput
from foureyes.evidence import bundle as files
from foureyes.evidence import merkle, notes
from foureyes.evidence.bundle import Bundle
from foureyes.evidence.copies import NOTE, STAMP, Copy, list_copies, stem_of
from foureyes.evidence.dating import SKEW, Stamp, check_dates
from foureyes.evidence.findings import Breach, Copies
from foureyes.evidence.notes import Checkpoint, VerifierKey, from_base64
from foureyes.evidence.stamps import STAMP_BYTES, Stamps
from foureyes.places import Place, open_place
from foureyes.text.wording import counted

_AT_ONCE, _PAGE = 8, 500


class _Opened(NamedTuple):
    copy: Copy
    checkpoint: Checkpoint
    stamped_at: datetime | None


class CopyCheck:
    def __init__(self, place: Place, stamps: Stamps | None, keys: Sequence[VerifierKey]) -> None:
        self._place, self._stamps, self._keys = place, stamps, keys

    @classmethod
    def of(
        cls, copies: str | PathLike[str] | None, stamp_cert: str | None, keys: Sequence[VerifierKey]
    ) -> Self | None:
        if stamp_cert is not None and (copies is None or not isinstance(stamp_cert, str)):
            raise InvalidInput(
                "To check stamps, give the text of the authority's certificate, and the place of the copies."
            )
        if copies is None:
            return None
        return cls(open_place(copies), None if stamp_cert is None else Stamps(stamp_cert), keys)

    def check(self, bundle: Bundle, checkpoint: Checkpoint) -> Copies:
        copies = list_copies(self._place, checkpoint.tenant)
        if not copies:
            raise Breach("integrity", "copy", f"{self._place} has no copy of a checkpoint of this tenant")
        if self._stamps and not any(it.is_stamped for it in copies):
            raise Breach("integrity", "stamp", f"{self._place} has no stamp of a checkpoint of this tenant")
        exported_at = bundle.manifest.exported_at
        found = Copies(
            str(self._place), len(copies), exported_at=exported_at.isoformat() if exported_at else None
        )
        roots = _roots(bundle, {it.size for it in copies}) | {checkpoint.size: checkpoint.root}
        stamps, later_breaks = [], False
        for it in self._opened(copies, checkpoint.tenant):
            old = it.checkpoint
            has_other_break = not set(old.breaks) <= set(checkpoint.breaks)
            if any(gap not in old.breaks and gap.kept < old.size <= gap.sealed for gap in checkpoint.breaks):
                found.cut_by_breaks += 1
            elif has_other_break or old.size > checkpoint.size:
                _check_is_later(it, bundle, checkpoint)
                found.later += 1
                later_breaks |= has_other_break
            elif (does_extend := _extends(bundle, checkpoint, old, roots)) is None:
                found.unproved += 1
            elif not does_extend:
                text = f"the log has been rewritten or split: its first {old.size:,} records are not those"
                raise Breach("integrity", "split", f"{text} of the copy {it.copy.stem}")
            else:
                found.extended += 1
                stamps += [Stamp(old.size, it.stamped_at)] if it.stamped_at else []
        found.gaps += _gaps(found, later_breaks)
        if self._stamps:
            check_dates(bundle, stamps, found)
        elif any(it.is_stamped for it in copies):
            found.gaps.append("The copies have stamps, but the authority's certificate was not given.")
        if self._place.is_locked(copies[-1].stem + NOTE) is False:
            found.gaps.append("The bucket shows no object lock, so copies may have been removed from it.")
        return found

    def _opened(self, copies: Sequence[Copy], tenant: str) -> Iterator[_Opened]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for start in range(0, len(copies), _PAGE):
                yield from pool.map(lambda it: self._open(it, tenant), copies[start : start + _PAGE])

    def _open(self, copy: Copy, tenant: str) -> _Opened:
        note = self._place.read(copy.stem + NOTE, notes.NOTE_BYTES)
        try:
            checkpoint = Checkpoint.parse(notes.opened(note.decode(errors="replace"), self._keys))
            if stem_of(checkpoint.tenant, checkpoint.size, note) != copy.stem:
                raise InvalidInput("is not the checkpoint that was written under that name")
        except InvalidInput as error:
            raise Breach("integrity", "copy", f"the copy {copy.stem} {error}") from None
        if not (self._stamps and copy.is_stamped):
            return _Opened(copy, checkpoint, None)
        stamp = self._place.read(copy.stem + STAMP, STAMP_BYTES)
        try:
            return _Opened(copy, checkpoint, self._stamps.time_of(stamp, note))
        except InvalidInput as error:
            raise Breach("integrity", "stamp", f"the stamp of {copy.stem} {error}") from None


def _roots(bundle: Bundle, sizes: set[int]) -> dict[int, bytes]:
    """Of those trees that end among the bundle's lines, which therefore need no proof."""
    manifest = bundle.manifest
    if manifest.scope == "run":
        return {}
    tree = merkle.Frontier()
    if manifest.is_part:
        tree = merkle.Frontier(manifest.start, list(map(from_base64, manifest.before)))
    roots = {tree.size: tree.root}
    for line in bundle.lines(files.RECORDS):
        tree.add(merkle.leaf_hash(line))
        if tree.size in sizes:
            roots[tree.size] = tree.root
    return roots


def _extends(bundle: Bundle, new: Checkpoint, old: Checkpoint, roots: dict[int, bytes]) -> bool | None:
    if old.size in roots:
        return roots[old.size] == old.root
    if (proof := bundle.manifest.consistency.get(old.size)) is None:
        return None
    return merkle.is_consistent(old.size, old.root, new.size, new.root, list(map(from_base64, proof)))


def _check_is_later(it: _Opened, bundle: Bundle, checkpoint: Checkpoint) -> None:
    """A log goes on after an export, so a copy that is ahead of a bundle is a fault only if it came first."""
    at, exported_at = min(filter(None, [it.stamped_at, it.copy.written_at])), bundle.manifest.exported_at
    if exported_at and at + SKEW < exported_at:
        copy = f"the copy {it.copy.stem}, made at {at:%Y-%m-%dT%H:%M:%SZ} and so before the export,"
        if it.checkpoint.size <= checkpoint.size:
            raise Breach("integrity", "split", f"{copy} has a break that this log does not own to")
        text = f"the log has been cut off: it has {checkpoint.size:,} records, and {copy} seals"
        raise Breach("completeness", "cut_off", f"{text} {it.checkpoint.size:,}")


def _gaps(found: Copies, later_breaks: bool) -> Iterator[str]:
    if found.unproved:
        yield (
            f"The bundle has no proof from {counted(found.unproved, 'copied checkpoint')}. Export it with "
            "--copies, or export the whole log, which needs no proofs."
        )
    if found.later and not found.exported_at:
        yield "Some copies are ahead of the bundle, which has no time of export. The log may be cut off."
    if later_breaks:
        yield "A later copy has a break, so the log may no longer hold these records."
    if not (found.extended or found.unproved):
        yield "No copy is of a checkpoint that this bundle could extend."
