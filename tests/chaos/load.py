"""The people: makers who submit, checkers who vote, and an operator who redrives dead letters."""

import asyncio
from contextlib import AsyncExitStack, contextmanager, suppress

from foureyes import Client, usd
from foureyes.errors import FoureyesError, NotFound, Unavailable
from foureyes_local.identities import TENANTS
from tests.chaos.acting import AGENT
from tests.chaos.agent_model import text_of
from tests.chaos.cluster import CLIENT_HOST
from tests.chaos.disputes import Disputes
from tests.chaos.ledger import Vote
from tests.e2e.rig import request_for

_IN_FLIGHT = 200
_REDRIVES = 5
_PEOPLE = ("maker", "checker1", "checker2", "checker3", "operator", "operator2", "auditor", "admin", "admin2")
_HOSTS_AS = {"operator2": "checker2"}
"""By its own name, it would use the same host as the first operator."""


class Load:
    def __init__(self, cluster, ledger):
        self._cluster, self._ledger = cluster, ledger
        self._clients = {}
        self._disputes = Disputes(self, ledger)
        self.started = self.ended = 0

    async def __aenter__(self):
        async with AsyncExitStack() as exits:
            for tenant in TENANTS:
                for name in _PEOPLE:
                    address = self._cluster.address(CLIENT_HOST, _HOSTS_AS.get(name, name))
                    token = self._cluster.tokens[f"{tenant}/{name}"]
                    client = Client(address, token, unmask=name == "auditor")
                    self._clients[tenant, name] = await exits.enter_async_context(client)
                    await client.whoami()  # a client rides out outages only once it has had an answer
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()

    def client(self, tenant, name):
        return self._clients[tenant, name]

    async def run(self, pause):
        """Start a request after each `pause()` seconds. Returns when nobody has anything left to do."""
        room, clock = asyncio.Semaphore(_IN_FLIGHT), asyncio.get_running_loop().time
        due = clock()
        async with asyncio.TaskGroup() as tasks:
            for request in self._ledger.requests:
                due = max(due + pause(), clock() - 0.25)
                await asyncio.sleep(due - clock())
                await room.acquire()
                self.started += 1
                tasks.create_task(self._see_through(request)).add_done_callback(lambda _: room.release())
                if self.started == len(self._ledger.requests) // 2:
                    tasks.create_task(self._keep_checkpoints())

    async def _keep_checkpoints(self):
        for tenant in TENANTS:
            if checkpoint := (await self.insist(self.client(tenant, "auditor").get_log)).checkpoint:
                self._ledger.checkpoints[tenant] = checkpoint

    async def _see_through(self, request):
        with self.noting_errors(f"{request.tenant}'s {request.key}"):
            await (self._disputes.see_through if request.claim else self._change_limit)(request)
        self.ended += 1

    @contextmanager
    def noting_errors(self, what):
        try:
            yield
        except FoureyesError as error:
            self._ledger.surprises.append(f"{what} met {error!r}")

    async def _change_limit(self, request):
        maker = self.client(request.tenant, "maker")
        workflow = AGENT if request.asks else "limit-change"
        text = text_of(request) if request.asks else request_for(request.account, request.limit)
        run_id = (await self.insist(maker.submit, workflow, text, key=request.key)).run_id
        self._ledger.runs[request] = run_id
        seen = set()
        while await self.settle(request, run_id) == "waiting":
            gates = await self.insist(self.client(request.tenant, "checker1").list_gates, run_id)
            if not (new := [it for it in gates if it.gate_id not in seen]):
                break
            for gate in new:
                seen.add(gate.gate_id)
                await self.decide(
                    request.asks[int(gate.subject["steps"][0])] if request.asks else request, gate
                )

    async def settle(self, request, run_id):
        maker, operator = (self.client(request.tenant, name) for name in ("maker", "operator"))
        for _ in range(_REDRIVES):
            if (run := await self.insist(maker.wait, run_id)).state != "blocked":
                break
            for letter in await self.insist(operator.list_dead_letters):
                if letter.run_id == run_id:
                    self._ledger.dead_letters[letter.id] = letter.error
                    await self._cluster.is_sound.wait()
                    with suppress(NotFound):  # it was sent again, because its acknowledgement was lost
                        await self.insist(operator.redrive, letter.id)
        return run.state

    async def decide(self, request, gate):
        if request in self._ledger.choices:
            self._ledger.surprises.append(f"{gate.gate_id} is a second gate for one change")
            return
        choices = self._ledger.choices[request] = []
        if request.is_probed:
            await self._probe(request, gate)
        for name, choice in request.ballots:
            vote = self.client(request.tenant, name).vote
            lowered = choice == "approve" and request.claim and request.claim.lowered
            amend = {"amount": usd(lowered)} if lowered else None
            await self.insist(vote, gate.gate_id, choice, digest=gate.digest, reason="As drawn.", amend=amend)
            choices.append(choice)
            cast = Vote(f"{request.tenant}/{name}", choice, gate.digest)
            self._ledger.votes.setdefault(gate.run_id, []).append(cast)

    async def _probe(self, request, gate):
        [other] = set(TENANTS) - {request.tenant}
        self._ledger.seen["probes"] += 1
        with suppress(NotFound):
            await self.insist(self.client(other, "operator").get_run, gate.run_id)
            self._ledger.crossings.append(f"{other} read {request.tenant}'s run {gate.run_id}")
        with suppress(NotFound):
            vote = self.client(other, "checker1").vote
            await self.insist(vote, gate.gate_id, "approve", digest=gate.digest, reason="Not ours.")
            self._ledger.crossings.append(f"{other} voted at {request.tenant}'s gate {gate.gate_id}")

    async def insist(self, call, *arguments, **options):
        """`Unavailable` promises that trying again is safe, and this takes it at its word."""
        while True:
            try:
                return await call(*arguments, **options)
            except Unavailable:
                self._ledger.seen["calls repeated"] += 1
                await asyncio.sleep(0.5)
