"""How a segment of a log names its records: one entry for each, with spaces between.

A chain's first entry is `CHAIN:SEQ`. A later one says how many entries back the chain's previous record is.
So `a:7 1 b:1 2` is a:7, a:8, b:1, a:9, and two segments can be joined with a space.
"""

from collections.abc import Iterable

from foureyes_host.store.blocks import LAST_SEQ

Place = tuple[str, int]
"""A chain and a `seq`."""
NOWHERE: Place = ("", 0)


def encode(places: Iterable[Place]) -> str:
    """Each chain's records must follow each other."""
    entries, latest = list[str](), dict[str, int]()
    for index, (chain, seq) in enumerate(places):
        entries.append(str(index - latest[chain]) if chain in latest else f"{chain}:{seq}")
        latest[chain] = index
    return " ".join(entries)


def decode(text: str, count: int) -> list[Place]:
    """The first `count`. An entry that is damaged or missing is `NOWHERE`."""
    places: list[Place] = []
    for entry in text.split(" ", count)[:count]:
        chain, _, number = entry.rpartition(":")
        try:
            if chain:
                seq = int(number)
            else:
                chain, seq = places[-int(number)]
                seq += 1
            places.append((chain, seq) if 0 < seq < LAST_SEQ else NOWHERE)
        except (ValueError, IndexError):
            places.append(NOWHERE)
    return places + [NOWHERE] * (count - len(places))
