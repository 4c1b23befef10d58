"""Where a draft's step writes. Nothing reaches the host but a read of a file."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import orjson

from foureyes.backtest.answers import RecordedCalls
from foureyes.backtest.course import Trace
from foureyes.backtest.spending import Usage
from foureyes.backtest.version import Version
from foureyes.engine import events
from foureyes.engine.budget import BILLION
from foureyes.engine.state import Transition
from foureyes.errors import Busy, Conflict, FoureyesError, NotFound, StepFailed
from foureyes.files import File, check_name
from foureyes.records import EventType, Record
from foureyes.skills.history import HISTORY
from foureyes.skills.step import Facts, Step

_AFTER_THE_PAST = 2**40
"""Its records come after all of its twin's."""
_BUSY_SECONDS = 0.05


class DraftJournal:
    """For all the attempts at one step."""

    calls: RecordedCalls
    """Those of the present attempt."""

    def __init__(
        self,
        version: Version,
        trace: Trace,
        attempt: events.Attempt,
        apply: Callable[[events.Event], Transition],
        files: dict[str, bytes],
    ) -> None:
        self._version = version
        self._spending = version.spending
        self._attempt = attempt
        self._apply = apply
        self._files = files
        self._records: list[Record] = []
        self._held: dict[int, Usage] = {}
        self._holds = 0
        self._replied = set[int]()
        reserved = trace.twin.all_of(EventType.BUDGET_RESERVED) if trace.twin else []
        self._reserved = {it.data["hold"]: it.data for it in reserved}

    def keep(self, event_type: str, data: Mapping[str, Any], body: bytes) -> None:
        if event_type in HISTORY:
            seq = _AFTER_THE_PAST + len(self._records)
            line = {"event_type": event_type, "seq": seq, "data": data, "payload_digest": None}
            self._records.append(Record(orjson.dumps(line), body=body))

    async def history(self, step: Step | None = None) -> AsyncIterator[Record]:
        for it in list(self._records):
            yield it

    async def note(self, step: Step, event_type: EventType, facts: Facts, payload: bytes) -> None:
        self.keep(event_type, {**facts, "attempt": step.attempt}, payload)
        if event_type == EventType.MODEL_CALLED and facts.get("outcome") == "rejected":
            self.calls.gap = (
                self.calls.gap or "refused"
            )  # such as for a wrong key, which is not the draft's fault
        hold = facts.get("hold")
        if event_type == EventType.MODEL_CALLED and isinstance(hold, int) and hold in self._held:
            self._spend(hold, self._spending.budget.usage_in(facts))

    async def reserve(self, step: Step, model: str, prompt_tokens: int, completion_tokens: int) -> int:
        budget = self._spending.budget
        hold = await self._reserve_in_run(most := budget.usage(model, prompt_tokens, completion_tokens))
        if not self._version.code._model_name(self._version.graph.work_of(self._attempt.name).role):
            await self.calls.stop("no_model")
        if not await budget.reserve(most):
            await self.calls.stop("budget")
        self._held[hold] = most
        return hold

    async def on_recorded_reply(self, number: int, facts: Mapping[str, Any]) -> None:
        """It is free here, and still counts against the draft's own bounds."""
        if number in self._replied:
            return
        self._replied.add(number)
        self._spending.recorded_calls += 1
        used = self._spending.budget.usage_in(facts) or Usage("", 0, 0)
        if "cost" in facts:
            used = used._replace(cost=_billionths(facts["cost"]["amount"]))
        most = used
        if it := self._reserved.get(f"{facts['attempt']}.{facts.get('hold')}"):
            most = Usage("", it["tokens"], _billionths(it["cost"]))
        self._spend_in_run(await self._reserve_in_run(most), used if used.tokens else most)

    def end_attempt(self) -> None:
        """What was reserved and never accounted for counts as spent."""
        for hold in list(self._held):
            self._spend(hold, None)

    def _spend(self, hold: int, used: Usage | None) -> None:
        held = self._held.pop(hold)
        self._spending.spend(held, used or held)
        self._spend_in_run(hold, used or held)

    async def _reserve_in_run(self, most: Usage) -> int:
        hold = self._holds = self._holds + 1
        while self._version.graph.is_metered:
            try:
                if not self._apply(events.Reserve(self._attempt, str(hold), most.tokens, most.cost)).refusal:
                    break
            except Busy:
                if not self.calls.gap:  # or the call that holds the rest will never end
                    await asyncio.sleep(_BUSY_SECONDS)
                    continue
            except Conflict:
                pass
            await self.calls.stop(None)  # a bound has ended the run
        return hold

    def _spend_in_run(self, hold: int, used: Usage) -> None:
        if self._version.graph.is_metered:
            with suppress(Conflict):  # the run has ended
                self._apply(events.Spent(self._attempt.name, str(hold), used.tokens, used.cost))

    async def read(self, step: Step, file: File) -> AsyncIterator[bytes]:
        if file.file_sha256 in self._files:
            yield self._files[file.file_sha256]
            return
        try:
            async for part in self._version.read_file(file):
                yield part
        except NotFound:
            await self.calls.stop("not_on_record")
        except FoureyesError as error:
            await self.calls.stop("altered" if isinstance(error, Conflict) else "unavailable")

    async def save(self, step: Step, name: str, data: Iterable[bytes]) -> File:
        body = b"".join(data)
        self._files[sha256 := hashlib.sha256(body).hexdigest()] = body
        return File(sha256, check_name(name), len(body))

    async def start_effect(self, step: Step, *, is_found: bool = False) -> None:
        raise StepFailed("A backtest starts no effect.")

    async def check_approval(self, step: Step, *, has_lookup: bool) -> None:
        raise StepFailed("A backtest starts no effect.")


def _billionths(amount: str) -> int:
    return int(Decimal(amount) * BILLION)
