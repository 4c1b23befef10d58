"""The people of a dispute: who submits it, who sends its documents and when, and who decides it."""

import asyncio
from collections import defaultdict

from foureyes import usd
from tests.chaos.ledger import Moment

_ATTEMPTS = 5
"""How often a step may fail before that is for good."""


class Disputes:
    def __init__(self, load, ledger):
        self._load, self._ledger = load, ledger
        self._ended = defaultdict(asyncio.Event)

    async def see_through(self, request):
        if request.claim.follows:
            await self._ended[request.claim.follows].wait()
        try:
            await self._see_through(request)
        finally:
            self._ended[request].set()

    async def _see_through(self, request):
        load, ledger = self._load, self._ledger
        await self._send(request, Moment.BEFORE_THE_RUN)
        run_id, _ = await asyncio.gather(self._submit(request), self._send(request, Moment.BESIDE_THE_SUBMIT))
        await self._send(request, Moment.BEFORE_THE_WAIT)
        await load.settle(request, run_id)
        await self._send(request, Moment.AT_THE_WAIT)
        await load.settle(request, run_id)
        for gate in await load.insist(load.client(request.tenant, "checker1").list_gates, run_id):
            ledger.shown[request] = gate.subject["document"]
            await load.decide(request, gate)
        state, letter = await load.settle(request, run_id), f"{run_id}.letter.1"
        if state == "finished" and (letter in ledger.killers or ledger.spoiled[letter] >= _ATTEMPTS):
            run = await load.insist(load.client(request.tenant, "maker").get_run, run_id)
            if run.stop_reason == "undone":
                ledger.given_up.add(letter)
        await self._send(request, Moment.AT_THE_END)

    async def _submit(self, request):
        dispute = {
            "dispute_id": request.claim.dispute_id,
            "account": request.account,
            "amount": usd(request.limit),
            "reason": "As drawn.",
        }
        submit = self._load.client(request.tenant, "maker").submit
        run = await self._load.insist(submit, "dispute", dispute, key=request.key)
        self._ledger.runs[request] = run.run_id
        return run.run_id

    async def _send(self, request, moment):
        claim, ledger = request.claim, self._ledger
        send = self._load.client(request.tenant, claim.sender).send
        for it in (it for it in claim.sends if it.moment == moment):
            to = (
                {"run_id": ledger.runs[request]} if it.by_id else {"reference": f"dispute={claim.dispute_id}"}
            )
            text = f"Document {it.number} for {request.tenant}'s {claim.dispute_id}."
            receipt = await self._load.insist(send, "document", {"text": text}, key=str(it.number), **to)
            ledger.seen["documents sent again" if receipt.is_repeat else f"documents {receipt.outcome}"] += 1
            if text not in (acknowledged := ledger.documents.setdefault(request, [])):
                acknowledged.append(text)
