"""A probe that speaks TLS, which the gRPC probe of Kubernetes does not."""

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from foureyes.errors import Unavailable
from foureyes.net import wire


async def check_host(address: str, service: str) -> None:
    async with wire.open_channel(address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
        try:
            answer = await check(health_pb2.HealthCheckRequest(service=service), timeout=3)
        except grpc.aio.AioRpcError as failure:
            raise wire.error_of(failure, address) from None
    if answer.status != health_pb2.HealthCheckResponse.SERVING:
        raise Unavailable(f"The host at {address} is stopping, or cannot reach or write to its database.")
