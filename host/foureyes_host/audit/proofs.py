"""The records from which an apply worker can check an approval for itself."""

from foureyes import limits
from foureyes.codec import payloads
from foureyes.evidence.trust import GIVES_AUTHORITY
from foureyes.records import PLANNED, ROLLBACK, EventType, Record
from foureyes_host.store.blocks import LAST_SEQ, event_type_in, find_lines, read_lines
from foureyes_host.store.ledger import chain_id
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import read_payloads

_OF_A_GATE = frozenset([EventType.GATE_OPENED, EventType.GATE_AMENDED, EventType.VOTE_CAST])


async def read_authority(db: Queries, tenant: str, after: int) -> tuple[list[bytes], int, bool]:
    """With how far the chain of controls has then been read, and whether it goes on."""
    lines, is_cut = await read_lines(db, [(chain_id("controls", tenant), after + 1, LAST_SEQ)])
    wanted = [line for _, _, line in lines if event_type_in(line) in GIVES_AUTHORITY]
    return wanted, lines[-1][1] if lines else after, is_cut and bool(lines)


class Gatherer:
    def __init__(self, db: Queries) -> None:
        self._db = db
        self.lines: list[bytes] = []
        self.payloads: dict[str, tuple[bytes, bytes]] = {}
        self.versions = set[str]()

    async def add_effect(self, step: str, gate: str | None) -> None:
        """One that is yet to start, with its gate if that was signed."""
        await self._add(step.partition(".")[0], gate, [], step)

    async def _add_started(self, step: str) -> None:
        run_id, mark = step.partition(".")[0], f'"step":"{step}"'.encode()

        def is_start(line: bytes) -> bool:
            return mark in line and event_type_in(line) == EventType.EFFECT_STARTED

        starts = [Record(it[2]) async for it in find_lines(self._db, run_id, is_start)]
        await self._add(run_id, starts[0].data["gate"] if starts else None, starts[:1], step)

    async def _add(self, run_id: str, gate: str | None, starts: list[Record], step: str) -> None:
        mark = f'"gate":"{gate}"'.encode()

        def is_wanted(line: bytes) -> bool:
            return (
                mark in line and event_type_in(line) in _OF_A_GATE
            ) or b'"event_type":"run.submitted"' in line[:90]

        first, *rest = records = [
            Record(it[2]) async for it in find_lines(self._db, run_id, is_wanted)
        ] + starts
        digests = {it.data["digest"] for it in rest if "digest" in it.data}
        digests |= {it.fields["payload_digest"] for it in rest if "replaces" in it.data.get("signature", ())}
        found = await read_payloads(self._db, [(run_id, it) for it in digests], limits.INPUT_BYTES)
        self.payloads |= {
            digest: (it.salt, it.body)
            for digest, it in zip(digests, found, strict=False)
            if it.salt and it.body
        }
        if first.data["workflow"] == PLANNED:
            await self._add_started(first.data["parent"])
        elif first.data["workflow"] == ROLLBACK and (
            request := self.payloads.get(first.fields["payload_digest"])
        ):
            part = int(step.split(".")[1].rpartition("_")[2]) - 1
            await self._add_started(payloads.load(request[1])["undo"][part]["step"])
        self.versions.add(first.data["version"])
        self.lines += [it.line for it in records]
