"""How far a log is sealed, the hashes of proofs, the start of an export, and going on past a break."""

from foureyes import limits
from foureyes.codec.payloads import printable
from foureyes.errors import Conflict, InvalidInput, Refused
from foureyes.evidence.notes import NOTE_BYTES, Acceptance, text_of
from foureyes_host.api.call import Call
from foureyes_host.api.services.search import parse_time, positions
from foureyes_host.audit.exports import BeginExport, live_log, signed_notes, sound_log
from foureyes_host.audit.reading import until_sequenced
from foureyes_host.audit.stretches import read_stretch
from foureyes_host.audit.tree import Tree
from foureyes_host.controls.restores import ResumeLog
from foureyes_host.core import Core
from foureyes_host.runs.interventions import check_reason, no_such_run
from foureyes_host.store.archives import name_of
from foureyes_host.store.blocks import LAST_SEQ
from foureyes_host.store.ledger import timestamp
from foureyes_protos import common_pb2, records_pb2


class Seals:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database
        self._fetch = core.database.fetch

    async def GetLog(self, request: records_pb2.GetLogRequest, call: Call) -> records_pb2.Log:
        await until_sequenced(self._db, tenant := call.tenant(request.tenant))
        for it in await self._fetch("get_log", tenant):
            facts = {name: it[name] for name in ("size", "sealed", "checkpoint", "alarm")}
            names = "copied", "stamped", "copy_fault", "stamp_fault"
            copies = records_pb2.Copies(**{name: it[name] for name in names})
            return records_pb2.Log(**facts, sealed_at=timestamp(it["sealed_at"]), copies=copies)
        return records_pb2.Log()

    async def ReportCopies(self, request: records_pb2.ReportCopiesRequest, call: Call) -> common_pb2.Empty:
        tenant, it = call.tenant(request.tenant), request.copies
        if max(it.copied, it.stamped) >= 2**62:
            raise InvalidInput("No log has that many records.")
        sizes = it.copied if it.HasField("copied") else None, it.stamped if it.HasField("stamped") else None
        faults = (printable(text[: limits.ERROR_CHARS]) or None for text in (it.copy_fault, it.stamp_fault))
        await self._db.execute("put_copies", tenant, *sizes, *faults)
        return common_pb2.Empty()

    async def HashSpans(self, request: records_pb2.HashSpansRequest, call: Call) -> records_pb2.Hashes:
        tenant, spans = call.tenant(request.tenant), [(it.start, it.end) for it in request.spans]
        if len(spans) > limits.BATCH_ITEMS or any(
            end <= start or 0 < start & -start < end - start for start, end in spans
        ):
            raise InvalidInput(
                f"A call takes up to {limits.BATCH_ITEMS:,} spans, each a node of some size of the tree."
            )
        size = await self._db.value("log_size", tenant) or 0
        if (last := max((end for _, end in spans), default=0)) > size:
            raise Conflict(f"The log has only {size:,} records.")
        return records_pb2.Hashes(hashes=await Tree(self._core.archives, tenant, last).hashes(spans))

    async def ReadStretch(self, request: records_pb2.ReadStretchRequest, call: Call) -> records_pb2.Stretch:
        tenant = call.tenant(request.tenant)
        if not request.start < request.end < LAST_SEQ:
            raise InvalidInput("A stretch starts before it ends, and lies within a log.")
        lines, hashes, endings = await read_stretch(self._db, tenant, request.start, request.end)
        stretch = records_pb2.Stretch(lines=lines, hashes=hashes)
        for line, salt, body in endings:
            stretch.endings.add(line=line, salt=salt, body=body)
        return stretch

    async def BeginExport(self, request: records_pb2.BeginExportRequest, call: Call) -> records_pb2.Export:
        tenant, since, until = (
            call.tenant(request.tenant),
            parse_time(request.since),
            parse_time(request.until),
        )
        if (request.run_id and (since or until)) or (since and until and since >= until):
            raise InvalidInput("An export is of a run or of a period, and a period starts before it ends.")
        if request.live and (request.run_id or since or until):
            raise InvalidInput("An export of the live log is of no run or period.")
        if request.run_id and not await self._fetch("existing_runs", tenant, [request.run_id]):
            raise no_such_run(request.run_id)
        scope = {
            "run": request.run_id or None,
            "since": timestamp(since) or None,
            "until": timestamp(until) or None,
        }
        archives, stayed = await live_log(self._db, tenant) if request.live else ([], [])
        id = await self._core.commits.submit(
            BeginExport(
                call.caller.principal,
                tenant,
                scope | {"live": True} if request.live else scope,
                await sound_log(self._db, tenant),
            )
        )
        notes = await signed_notes(self._db, tenant, id)
        size = notes["size"]
        start, end = await positions(self._db, tenant, since, until, size)
        start = archives[-1]["stop"] if archives else max(start - 1, 0)
        return records_pb2.Export(
            checkpoint=notes["checkpoint"],
            statement=notes["statement"],
            start=start,
            end=min(max(end, start) + 1, size),
            archives=map(name_of, archives),
            stayed=stayed,
            earlier=sorted({row["size"] for row in await self._fetch("recent_exports", tenant)}),
        )

    async def ResumeLog(self, request: records_pb2.ResumeLogRequest, call: Call) -> common_pb2.Empty:
        tenant, principal = call.tenant(request.tenant), call.caller.principal
        check_reason(request.reason, "Resuming a log")
        try:
            acceptance = Acceptance.parse(text_of(request.note) if len(request.note) <= NOTE_BYTES else "")
        except InvalidInput as error:
            raise InvalidInput(f"The note {error}. `foureyes audit accept-break` writes one.") from None
        if (acceptance.tenant, named := acceptance.breaks[-1].by) != (tenant, principal):
            raise Refused(f"This break was accepted for {named[:70]} to resume, in {acceptance.tenant[:70]}.")
        if not any(log["alarm"] for log in await self._fetch("get_log", tenant)):
            raise Conflict("This log has no alarm, so there is nothing to resume.")
        await self._core.commits.submit(ResumeLog(principal, tenant, request.note, request.reason))
        return common_pb2.Empty()
