"""An apply worker's own check of an approval. It believes only its trust file, hashes and signatures."""

from collections import defaultdict
from functools import partial
from typing import Any

import orjson

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.coalescing import Coalesced
from foureyes.errors import InvalidInput, LeaseLost, Unproven
from foureyes.evidence.demands import Demands
from foureyes.evidence.findings import Breach, Hidden, require
from foureyes.evidence.signed_runs import SignedRuns
from foureyes.evidence.trust import GIVES_AUTHORITY, Trust
from foureyes.evidence.trust_file import read_trust
from foureyes.records import MALFORMED, EventType, payload_digest
from foureyes.signing.statements import effect_key
from foureyes.skills.step import Step
from foureyes.telemetry import logs
from foureyes.workflow.definition import version_of
from foureyes_protos import signers_pb2

_UNREADABLE = (*MALFORMED, ArithmeticError, RecursionError, InvalidInput)
_SALT_BYTES, _DEFINITIONS = 16, 1_000
_log = logs.get_logger()


class _UnknownDefinition(Exception):
    pass


class Approvals:
    def __init__(self, trust_file: str, connection: Connection) -> None:
        self._connection = connection
        self._trusts = {name: Trust(name, it) if it else None for name, it in read_trust(trust_file).items()}
        self._read = defaultdict[str, int](int)
        """How much of each tenant's chain of controls."""
        self._definitions: dict[str, Demands] = {}
        self._shared: dict[str, Coalesced[signers_pb2.Proof]] = {}

    async def check(self, step: Step, *, has_lookup: bool) -> None:
        try:
            require(
                step.tenant in self._trusts,
                "unsigned",
                f"the trust file does not name the tenant {step.tenant}",
            )
            if trust := self._trusts[step.tenant]:
                try:
                    await self._check(trust, step, has_lookup, afresh=False)
                except (Breach, _UnknownDefinition) as trouble:
                    # After a restore the chain is another one, and what was read of it may not be all.
                    self._read[step.tenant] *= isinstance(trouble, _UnknownDefinition)
                    await self._check(trust, step, has_lookup, afresh=True)
        except (Breach, Hidden, _UnknownDefinition, *_UNREADABLE) as error:
            why = error.text if isinstance(error, Breach | Hidden) else "the host's proof cannot be read"
            _log.error("effect.unproven", tenant=step.tenant, step=step.id, why=why)
            raise Unproven(f"'{step.skill}' was not started, because {why}.") from None

    async def _check(self, trust: Trust, step: Step, has_lookup: bool, *, afresh: bool) -> None:
        proof = await self._proof_of(trust, step, afresh=afresh)
        if proof.is_lost:
            raise LeaseLost(f"Attempt {step.attempt} at {step.id} is over.")
        if proof.definitions and len(self._definitions) > _DEFINITIONS:
            self._definitions.clear()
        self._definitions.update((version_of(it), Demands(orjson.loads(it))) for it in proof.definitions)
        bodies = {
            payload_digest(it.salt, it.body): it.body for it in proof.payloads if len(it.salt) == _SALT_BYTES
        }
        runs = SignedRuns(trust, self._definition, bodies, is_whole=True)
        records = list(map(orjson.loads, proof.lines))
        for record in records:
            runs.add(record)
        effect = runs.definition_of(step.run_id).node_of(step.id)
        _check_is_as_defined(step, effect)
        is_safe = has_lookup or effect["gate"] is None
        require(is_safe, "reused", "it has no lookup, so a host could have one approval applied twice")
        voted = [it["data"]["digest"] for it in records if it["event_type"] == EventType.VOTE_CAST]
        digest, plan = "".join(voted[-1:]), step.inputs[0].json.encode()
        require(plan, "changed_plan", "it has no plan")
        if runs.check_effect(step.run_id, step.id, step.gate, digest, plan):
            is_first = not (effect.get("same_approval") or "undoes" in effect)
            key = effect_key(step.gate or "", effect["name"], is_first=is_first, part=effect["part"])
            require(step.key == key, "reused", "its idempotency key is not that of its approval")

    async def _proof_of(self, trust: Trust, step: Step, *, afresh: bool) -> signers_pb2.Proof:
        """Effects that ask at once share a call, unless an answer could be large."""
        key = f"{step.attempt} {step.id}"
        if afresh or step.part is not None or sum(len(it.json) for it in step.inputs) > limits.BRIEF_BYTES:
            return (await self._fetch(trust, [key], with_definitions=afresh))[key]
        if trust.tenant not in self._shared:
            self._shared[trust.tenant] = Coalesced(partial(self._fetch, trust))
        proof = await self._shared[trust.tenant].get(key)
        assert proof is not None
        return proof

    async def _fetch(
        self, trust: Trust, keys: list[str], *, with_definitions: bool = False
    ) -> dict[str, signers_pb2.Proof]:
        tenant, proofs = trust.tenant, list[signers_pb2.Proof]()
        while len(proofs) < len(keys):
            request = signers_pb2.ReadProofRequest(
                tenant=tenant, controls_after=self._read[tenant], with_definitions=with_definitions
            )
            for attempt, id in (it.split(" ", 1) for it in keys[len(proofs) :]):
                request.leases.add(tenant=tenant, delivery_id=id, attempt=int(attempt))
            answer = await self._connection.call(self._connection.signers.ReadProof, request)
            if request.controls_after == self._read[tenant]:  # or another call has read them meanwhile
                for line in answer.controls:
                    _take(trust, line)
                self._read[tenant] = answer.controls_read
            if answer.controls_read <= self._read[tenant]:
                proofs += answer.proofs
        return dict(zip(keys, proofs, strict=True))

    def _definition(self, version: str) -> Demands:
        if version not in self._definitions:
            raise _UnknownDefinition
        return self._definitions[version]


def _take(trust: Trust, line: bytes) -> None:
    """A record that proves nothing gives nobody any authority, and holds up nothing else."""
    try:
        if (record := orjson.loads(line))["event_type"] in GIVES_AUTHORITY:
            trust.add(record)
    except Breach as breach:
        if breach.rule != "reused":
            _log.error("controls.unproven", tenant=trust.tenant, why=breach.text)


def _check_is_as_defined(step: Step, effect: Any) -> None:
    given = step.skill, step.version, step.part, step.prompt, step.policy, step.mcp
    defined = (
        *(effect[it] for it in ("skill", "version", "part", "prompt", "policy")),
        effect.get("mcp", {}),
    )
    is_own = step.id.startswith(f"{step.run_id}.") and given == defined
    require(is_own, "changed_plan", "it is not the effect that its definition has there")
