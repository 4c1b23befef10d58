"""Loopback ports: choosing one, and asking whether the service on it is ready."""

import errno
import http.client
import socket
from contextlib import closing

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from foureyes.errors import Unavailable

LOOPBACK = "127.0.0.1"


def reserve(port: int) -> socket.socket:
    """Holds the port, or a free one for 0, until it is closed.

    gRPC would not find out by itself that a port is taken: by default its servers share one.
    """
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        cause = "it is in use" if getattr(error, "errno", None) == errno.EADDRINUSE else error
        raise Unavailable(
            f"The dev stack cannot listen on port {port}: {cause}. Pass another --port, or 0 for a free one."
        ) from None


def grpc_is_serving(port: int) -> bool:
    # A channel of its own, which has not learnt to back off from earlier refusals.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"{LOOPBACK}:{port}", options) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
        try:
            answer = check(health_pb2.HealthCheckRequest(), timeout=1)
        except grpc.RpcError:
            return False
    return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)


def http_is_serving(port: int) -> bool:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=1)) as connection:
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
