"""People's signing keys, and the proof of an effect's approval."""

from foureyes import limits
from foureyes.errors import InvalidInput, Refused
from foureyes.signing.keys import Signature, public_key
from foureyes_host.api.call import Call
from foureyes_host.api.services.changes import describe_change
from foureyes_host.api.services.proofs import Proofs
from foureyes_host.controls.change import Propose
from foureyes_host.controls.signers import AddKey, Enrolment, RevokeSigningKey
from foureyes_host.core import Core
from foureyes_host.store.signing import Signer
from foureyes_protos import common_pb2, runs_pb2, signers_pb2


def signature_in(request: runs_pb2.VoteRequest | signers_pb2.AddSigningKeyRequest) -> Signature | None:
    if not request.HasField("signature"):
        return None
    if (it := request.signature).ByteSize() > limits.SIGNATURE_BYTES:
        raise InvalidInput(f"A signature may have at most {limits.SIGNATURE_BYTES:,} bytes.")
    return Signature(it.key, it.value, it.authenticator_data, it.client_data)


class Signers:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database
        self._proofs = Proofs(core.archives)

    async def EnrolSigner(self, request: signers_pb2.EnrolSignerRequest, call: Call) -> common_pb2.Change:
        tenant, me = call.tenant(request.tenant), call.caller.principal
        if request.principal not in ("", me) and "admin" not in call.caller.grant_in(tenant).roles:
            raise Refused(f"{me} may enrol only themselves, since they are not an administrator.")
        enrolment = Enrolment(
            tenant, request.principal or me, public_key(request.key) if request.key else None
        )
        return describe_change(await self._core.commits.submit(Propose(me, tenant, enrolment)))

    async def AddSigningKey(
        self, request: signers_pb2.AddSigningKeyRequest, call: Call
    ) -> signers_pb2.Signer:
        tenant, me = call.tenant(request.tenant), call.caller.principal
        command = AddKey(me, tenant, public_key(request.key), signature_in(request))
        return _signer(tenant, me, await self._core.commits.submit(command))

    async def RevokeSigningKey(
        self, request: signers_pb2.RevokeSigningKeyRequest, call: Call
    ) -> signers_pb2.Signer:
        tenant = call.tenant(request.tenant)
        is_admin = "admin" in call.caller.grant_in(tenant).roles
        command = RevokeSigningKey(
            call.caller.principal, is_admin, tenant, request.fingerprint.strip().upper()
        )
        return _signer(tenant, *await self._core.commits.submit(command))

    async def ListSigners(
        self, request: signers_pb2.ListSignersRequest, call: Call
    ) -> signers_pb2.ListSignersResponse:
        tenant, _ = await self._core.tenant(self._db, call.tenant(request.tenant))
        sees_all = not call.caller.grant_in(tenant.name).roles.isdisjoint(["admin", "auditor"])
        shown = sorted(it for it in tenant.signing.signers if sees_all or it == call.caller.principal)
        return signers_pb2.ListSignersResponse(
            signers=[_signer(tenant.name, it, tenant.signing.of(it)) for it in shown]
        )

    async def ReadProof(
        self, request: signers_pb2.ReadProofRequest, call: Call
    ) -> signers_pb2.ReadProofResponse:
        return await self._proofs.of(request, call)


def _signer(tenant: str, principal: str, it: Signer) -> signers_pb2.Signer:
    keys = [signers_pb2.Signer.Key(fingerprint=name, **dict(key)) for name, key in it.keys.items()]
    return signers_pb2.Signer(tenant=tenant, principal=principal, roles=it.roles, groups=it.groups, keys=keys)
