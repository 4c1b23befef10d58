"""The records from which an apply worker can check an approval for itself."""

import asyncio
from collections.abc import Mapping

from foureyes import limits
from foureyes.coalescing import Coalesced
from foureyes.codec import payloads
from foureyes.errors import InvalidInput, LeaseLost
from foureyes.evidence.trust import GIVES_AUTHORITY
from foureyes.records import PLANNED, ROLLBACK, EventType, Record
from foureyes_host.api.call import Call
from foureyes_host.api.services.leases import held
from foureyes_host.store.blocks import LAST_SEQ, Line, event_type_in, read_lines
from foureyes_host.store.catalog import read_definition
from foureyes_host.store.ledger import chain_id
from foureyes_host.store.queries import Queries
from foureyes_host.store.rebuilding import Found, read_payloads
from foureyes_protos import signers_pb2, workers_pb2

_OF_A_GATE = frozenset([EventType.GATE_OPENED, EventType.GATE_AMENDED, EventType.VOTE_CAST])
_OF_A_RUN = _OF_A_GATE | {EventType.RUN_SUBMITTED, EventType.EFFECT_STARTED}
_AT_ONCE = 64
"""A worker asks alone for a large plan, so that these fit in one answer."""

_Page = tuple[list[Line], bool]
"""Some of a chain's lines, and whether more may follow."""


class Proofs:
    """Every signed effect asks, so those that ask at once share their queries."""

    def __init__(self, db: Queries) -> None:
        self._db = db
        self._pages = Coalesced(self._read_pages)
        self._payloads = Coalesced(self._read_payloads)

    async def of(self, request: signers_pb2.ReadProofRequest, call: Call) -> signers_pb2.ReadProofResponse:
        tenant, after = call.tenant(request.tenant), min(request.controls_after, LAST_SEQ)
        if len(request.leases) > limits.BATCH_ITEMS:
            raise InvalidInput(f"One call may name at most {limits.BATCH_ITEMS:,} leases.")
        lines, has_more = await self._page(chain_id("controls", tenant), after)
        answer = signers_pb2.ReadProofResponse(
            controls=[line for _, _, line in lines if event_type_in(line) in GIVES_AUTHORITY],
            controls_read=lines[-1][1] if lines else after,
            more=has_more,
        )
        leases = [] if has_more else list(request.leases)
        ids = [it.delivery_id for it in leases if it.delivery_id.isprintable()]
        rows = {it["id"]: it for it in await self._db.fetch("get_deliveries", ids)}

        async def proof_of(lease: workers_pb2.Lease) -> signers_pb2.Proof:
            try:
                step = held(rows.get(lease.delivery_id), call, tenant, lease)
            except LeaseLost:
                return signers_pb2.Proof(is_lost=True)
            proof, own = signers_pb2.Proof(), await self._lines_of(step.run_id or "")
            if own:  # or they have been removed, and the worker refuses it
                await self._add(proof, step.id, own, step.envelope.get("gate"), [], request.with_definitions)
            return proof

        while leases and not (answer.proofs and answer.ByteSize() >= limits.FRAME_BYTES):
            answer.proofs.extend(await asyncio.gather(*map(proof_of, leases[:_AT_ONCE])))
            del leases[:_AT_ONCE]
        return answer

    async def _add(
        self,
        proof: signers_pb2.Proof,
        step: str,
        lines: list[bytes],
        gate: str | None,
        start: list[Record],
        whole: bool,
    ) -> None:
        """An effect's gate, after whatever its run is from. With `whole`, their definitions too."""
        mark = f'"gate":"{gate}"'.encode()
        first = Record(lines[0])
        rest = [Record(it) for it in lines if mark in it and event_type_in(it) in _OF_A_GATE] + start
        digests = {it.data["digest"] for it in rest if "digest" in it.data}
        digests |= {it.fields["payload_digest"] for it in rest if "replaces" in it.data.get("signature", ())}
        bodies = {}
        for digest in digests:
            if (it := await self._payloads.get(f"{first.run_id} {digest}")) and it.salt and it.body:
                bodies[digest] = it.body
                proof.payloads.add(salt=it.salt, body=it.body)
        origin = first.data["parent"] if first.data["workflow"] == PLANNED else None
        if first.data["workflow"] == ROLLBACK and (asked := bodies.get(first.fields["payload_digest"])):
            origin = payloads.load(asked)["undo"][int(step.split(".")[1].rpartition("_")[2]) - 1]["step"]
        if origin and (earlier := await self._lines_of(origin.partition(".")[0])):
            starts = (Record(it) for it in earlier if event_type_in(it) == EventType.EFFECT_STARTED)
            if began := next((it for it in starts if it.data["step"] == origin), None):
                await self._add(proof, origin, earlier, began.data["gate"], [began], whole)
        proof.lines.extend(it.line for it in (first, *rest))
        if whole:
            proof.definitions.append(await read_definition(self._db, first.data["version"]))

    async def _lines_of(self, run_id: str) -> list[bytes]:
        wanted, after, has_more = list[bytes](), 0, True
        while has_more:
            lines, has_more = await self._page(run_id, after)
            after = lines[-1][1] if lines else after
            wanted += [line for _, _, line in lines if event_type_in(line) in _OF_A_RUN]
        return wanted

    async def _page(self, chain: str, after: int) -> _Page:
        return await self._pages.get(f"{chain} {after}") or ([], False)

    async def _read_pages(self, keys: list[str]) -> Mapping[str, _Page]:
        """Where a frame has no room for them all, the rest are told to ask again."""
        starts = [(chain, int(after)) for chain, after in map(str.split, keys)]
        firsts = dict(
            sorted(starts, key=lambda it: -it[1])
        )  # each chain once, from the earliest that is wanted
        lines, is_cut = await read_lines(
            self._db, [(chain, after + 1, LAST_SEQ) for chain, after in firsts.items()]
        )
        found: dict[str, list[Line]] = {chain: [] for chain in firsts}
        for line in lines:
            found[line[0]].append(line)
        unread = set([*firsts][[*firsts].index(lines[-1][0]) :] if is_cut and lines else ())
        return {
            key: ([it for it in found[chain] if it[1] > after], chain in unread)
            for key, (chain, after) in zip(keys, starts, strict=True)
        }

    async def _read_payloads(self, keys: list[str]) -> Mapping[str, Found]:
        wanted, found = [(chain, digest) for chain, digest in map(str.split, keys)], list[Found]()
        while len(found) < len(wanted):
            found += await read_payloads(self._db, wanted[len(found) :], limits.FRAME_BYTES)
        return dict(zip(keys, found, strict=True))
