"""Workers that tenants share."""

from foureyes import limits
from foureyes.errors import InvalidInput
from foureyes_host.access import check_name
from foureyes_host.api.call import Call
from foureyes_host.api.services.changes import describe_change
from foureyes_host.controls.change import Change, Propose
from foureyes_host.controls.sharing import Joining, Leave, Retract, WorkerOffer
from foureyes_host.core import Core
from foureyes_host.runs.interventions import check_reason
from foureyes_host.store.worker_keys import load_worker_keys
from foureyes_protos import common_pb2, people_pb2


class Sharing:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database

    async def ListWorkerKeys(
        self, request: people_pb2.ListWorkerKeysRequest, call: Call
    ) -> people_pb2.ListWorkerKeysResponse:
        tenant, now = await self._core.tenant(self._db, call.tenant(request.tenant))
        response = people_pb2.ListWorkerKeysResponse()
        for it in await load_worker_keys(self._db, tenant.name, now):
            key = response.keys.add(
                key_id=it.key_id, principal=it.principal, roles=it.roles, tenants=it.tenants
            )
            # Until it has joined, a tenant is told of no other newcomer.
            for to in sorted({to for _, to in it.offers}) if tenant.name in it.tenants else [tenant.name]:
                key.offers.add(to=to, awaits=it.awaits(to))
        return response

    async def OfferWorkers(self, request: people_pb2.SharingRequest, call: Call) -> common_pb2.Change:
        tenant = _checked(request, call, "An offer")
        return await self._propose(WorkerOffer(tenant, request.to, [*request.workers], request.reason), call)

    async def JoinWorkers(self, request: people_pb2.SharingRequest, call: Call) -> common_pb2.Change:
        tenant = _checked(request, call, "Joining")
        return await self._propose(Joining(tenant, [*request.workers], request.reason), call)

    async def RetractOffer(self, request: people_pb2.SharingRequest, call: Call) -> people_pb2.EndedSharing:
        tenant = _checked(request, call, "Taking back an offer")
        check_name(request.to, "tenant")
        return await self._end(
            Retract(call.caller.principal, tenant, [*request.workers], request.reason, request.to)
        )

    async def LeaveWorkers(self, request: people_pb2.SharingRequest, call: Call) -> people_pb2.EndedSharing:
        tenant = _checked(request, call, "Leaving")
        return await self._end(Leave(call.caller.principal, tenant, [*request.workers], request.reason))

    async def _propose(self, change: Change, call: Call) -> common_pb2.Change:
        return describe_change(
            await self._core.commits.submit(Propose(call.caller.principal, change.tenant, change))
        )

    async def _end(self, command: Retract | Leave) -> people_pb2.EndedSharing:
        keys = await self._core.commits.submit(command)
        self._core.authenticator.forget()
        return people_pb2.EndedSharing(workers=sorted({it.principal for it in keys}))


def _checked(request: people_pb2.SharingRequest, call: Call, what: str) -> str:
    """Gives its tenant."""
    tenant = call.tenant(request.tenant)
    check_reason(request.reason, what)
    if len(request.workers) > limits.BATCH_ITEMS:
        raise InvalidInput(f"Name at most {limits.BATCH_ITEMS:,} workers.")
    return tenant
