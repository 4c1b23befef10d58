"""All that the audit agent needs to seal a short stretch, since separate calls cost more than its records."""

from contextlib import suppress
from typing import NamedTuple

from foureyes.errors import Conflict
from foureyes.evidence import merkle
from foureyes.records import EventType
from foureyes_host.audit.reading import PAGE, Stored, read_log, with_payloads
from foureyes_host.audit.tree import Tree
from foureyes_host.store.blocks import LAST_SEQ, event_type_in, read_lines
from foureyes_host.store.queries import Queries


class Stretch(NamedTuple):
    """Each part is whole or empty. The agent asks for an empty one by the call that can page and say why."""

    lines: list[bytes]
    hashes: list[bytes]
    """Of the whole subtrees before the stretch."""
    endings: list[Stored]
    """The chain of each run that ends in the stretch."""


async def read_stretch(db: Queries, tenant: str, start: int, end: int) -> Stretch:
    before = start % merkle.KEPT_LEAVES
    found = [*filter(None, await read_log(db, tenant, start - before, min(end, start + PAGE)))]
    if len(found) != before + end - start:
        return Stretch([], [], [])
    lines, hashes = [line for _, _, line in found], []
    with suppress(Conflict):
        hashes = await Tree(db, tenant, start, lines[:before]).hashes([*merkle.subtrees(0, start)])
    ended = [chain for chain, _, line in found[before:] if event_type_in(line) == EventType.RUN_FINISHED]
    chains, is_cut = await read_lines(db, [(it, 1, LAST_SEQ) for it in ended])
    endings = [] if is_cut else await with_payloads(db, chains)
    return Stretch(lines[before:], hashes, endings if len(endings) == len(chains) else [])
