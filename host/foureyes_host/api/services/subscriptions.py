"""Subscriptions, as operators see them."""

from collections import defaultdict

from foureyes_host.api.call import Call
from foureyes_host.core import Core
from foureyes_host.messages.subscriptions import RemoveStoredSubscription
from foureyes_host.store.directory import load_directories
from foureyes_protos import admin_pb2


class Subscriptions:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.database

    async def ListSubscriptions(
        self, request: admin_pb2.ListSubscriptionsRequest, call: Call
    ) -> admin_pb2.ListSubscriptionsResponse:
        tenant = call.tenant(request.tenant)
        backlogs = defaultdict(list)
        directory = (await load_directories(self._db, [tenant]))[tenant]
        for row in await self._db.fetch("backlogs", tenant):
            backlogs[row["agent_type"]].append(row)
        response = admin_pb2.ListSubscriptionsResponse()
        for subscription, id in sorted(directory.subscriptions.items()):
            agent_type = directory.types.get(subscription.agent_type)
            own = [row for row in backlogs[subscription.agent_type] if subscription.matches(row["topic"])]
            response.subscriptions.add(
                id=id,
                tenant=tenant,
                **subscription._asdict(),
                principal=agent_type and agent_type.principal,
                stateful=agent_type and agent_type.stateful,
                backlog=sum(row["backlog"] for row in own),
                dead_letters=sum(row["dead"] for row in own),
            )
        return response

    async def RemoveStoredSubscription(
        self, request: admin_pb2.RemoveStoredSubscriptionRequest, call: Call
    ) -> admin_pb2.RemoveStoredSubscriptionResponse:
        command = RemoveStoredSubscription(call.caller.principal, call.tenant(request.tenant), request.id)
        return admin_pb2.RemoveStoredSubscriptionResponse(abandoned=await self._core.commits.submit(command))
