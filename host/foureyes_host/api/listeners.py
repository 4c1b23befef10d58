"""Where a host listens, and with which TLS."""

from typing import NamedTuple

import grpc

from foureyes.errors import InvalidInput
from foureyes.net import transport
from foureyes_host.settings import HostSettings


class Listener(NamedTuple):
    setting: str
    address: str
    credentials: grpc.ServerCredentials | None


def listeners(settings: HostSettings) -> list[Listener]:
    """The ordinary one, then any for workers. gRPC cannot make client certificates optional on one port."""
    if bool(settings.worker_listen) != bool(settings.worker_ca):
        raise InvalidInput("Set both FOUREYES_WORKER_LISTEN and FOUREYES_WORKER_CA, or neither.")
    if not (settings.tls_cert or settings.tls_key or settings.worker_listen):
        if not transport.may_be_plain(settings.listen.rpartition(":")[0]):
            raise InvalidInput(
                f"The host will not listen on {settings.listen} without TLS. Set FOUREYES_TLS_CERT and "
                "FOUREYES_TLS_KEY, or FOUREYES_PLAINTEXT=true if something else encrypts this network."
            )
        return [Listener("FOUREYES_LISTEN", settings.listen, None)]
    identity = [transport.read_identity(settings.tls_cert, settings.tls_key, "FOUREYES_TLS")]
    found = [Listener("FOUREYES_LISTEN", settings.listen, grpc.ssl_server_credentials(identity))]
    if settings.worker_listen and settings.worker_ca:
        authorities = transport.read_authorities(settings.worker_ca, "FOUREYES_WORKER_CA")
        mutual = grpc.ssl_server_credentials(identity, authorities, require_client_auth=True)
        found.append(Listener("FOUREYES_WORKER_LISTEN", settings.worker_listen, mutual))
    return found
