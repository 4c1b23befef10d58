"""The `AgentRpc` service. A stock runtime's calls are tied to its stream by its key and its `client-id`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from autogen_ext.runtimes.grpc.protos import agent_worker_pb2 as stock

from foureyes.errors import Conflict, InvalidInput
from foureyes_host.api.autogen import translate
from foureyes_host.api.autogen.proxy import Proxy
from foureyes_host.api.call import Call
from foureyes_host.api.channel import connect_within
from foureyes_host.api.guard import Route
from foureyes_host.api.intake import Intake
from foureyes_host.api.services.workers import Workers
from foureyes_host.core import Core
from foureyes_host.store.directory import load_directories
from foureyes_protos import workers_pb2

_ATTACH_SECONDS = 60
"""A registration may overtake the opening of its stream, and is kept this long for it."""


class _WithoutStages(Workers):
    """What comes by a protocol with no acknowledgements is no worker, whatever roles its key has."""

    def Connect(
        self, requests: AsyncIterator[workers_pb2.WorkerFrame], call: Call
    ) -> AsyncIterator[workers_pb2.HostFrame]:
        caller = replace(call.caller, roles=frozenset(["runtime"]))
        return super().Connect(requests, replace(call, caller=caller))


class AgentRpc:
    def __init__(self, core: Core) -> None:
        self._core = core
        connect = workers_pb2.DESCRIPTOR.services_by_name["Workers"].methods_by_name["Connect"]
        self._route = Route(core, _WithoutStages(core), connect, Intake(), Intake())
        self._proxies: dict[tuple[str, str], tuple[Proxy, asyncio.Event]] = {}

    def _proxy(self, call: Call) -> tuple[Proxy, asyncio.Event]:
        """The proxy, and what its stream sets on ending."""
        client_id = call.headers.get("client-id")
        if not isinstance(client_id, str):
            raise InvalidInput("The call has no `client-id`.")
        key = call.caller.key_id, client_id
        if key not in self._proxies:
            refuse = partial(self._core.note_refusal, call.caller, "publish")
            self._proxies[key] = Proxy(connect_within([self._route], call.token), refuse), asyncio.Event()
            self._core.spawn(self._keep(key))
        return self._proxies[key]

    async def _keep(self, key: tuple[str, str]) -> None:
        """Apart from the stream's own task, which gRPC cancels."""
        proxy, ended = self._proxies[key]
        try:
            while not ended.is_set():
                try:
                    await asyncio.wait_for(ended.wait(), _ATTACH_SECONDS)
                except TimeoutError:
                    if not proxy.is_attached:
                        break
        finally:
            del self._proxies[key]
            await proxy.close()

    async def OpenChannel(
        self, requests: AsyncIterator[stock.Message], call: Call
    ) -> AsyncIterator[stock.Message]:
        proxy, ended = self._proxy(call)
        if proxy.is_attached or ended.is_set():
            raise Conflict("This `client-id` has a stream already.")
        try:
            async with aclosing(proxy.converse(requests)) as messages:
                async for message in messages:
                    yield message
        finally:
            ended.set()

    async def OpenControlChannel(
        self, requests: AsyncIterator[stock.ControlMessage], call: Call
    ) -> AsyncIterator[stock.ControlMessage]:
        """AutoGen's runtime never opens this. Each message on it is answered with an error."""
        async for request in requests:
            response = stock.ControlMessage(rpc_id=request.rpc_id, destination=request.respond_to)
            response.rpcMessage.Pack(
                stock.SaveStateResponse(error="State is not served here. Use DurableRuntime.")
            )
            yield response

    async def RegisterAgent(
        self, request: stock.RegisterAgentTypeRequest, call: Call
    ) -> stock.RegisterAgentTypeResponse:
        await self._proxy(call)[0].register(request.type)
        return stock.RegisterAgentTypeResponse()

    async def AddSubscription(
        self, request: stock.AddSubscriptionRequest, call: Call
    ) -> stock.AddSubscriptionResponse:
        await self._proxy(call)[0].subscribe(translate.subscription_from(request.subscription))
        return stock.AddSubscriptionResponse()

    async def RemoveSubscription(
        self, request: stock.RemoveSubscriptionRequest, call: Call
    ) -> stock.RemoveSubscriptionResponse:
        await self._proxy(call)[0].unsubscribe(request.id)
        return stock.RemoveSubscriptionResponse()

    async def GetSubscriptions(
        self, request: stock.GetSubscriptionsRequest, call: Call
    ) -> stock.GetSubscriptionsResponse:
        """The caller's own, and nobody else's."""
        directories = await load_directories(self._core.database, call.caller.tenants)
        own = {
            subscription: id
            for directory in directories.values()
            for subscription, id in directory.subscriptions.items()
            if (known := directory.types.get(subscription.agent_type))
            and known.principal == call.caller.principal
        }
        return stock.GetSubscriptionsResponse(
            subscriptions=[translate.subscription_to(id, *it) for it, id in own.items()]
        )
