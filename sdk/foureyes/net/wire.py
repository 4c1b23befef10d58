"""What both ends of a gRPC connection agree on: statuses, channel options, and frames' size and pace."""

import asyncio
import atexit
import ctypes
import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

import grpc
from google.protobuf.message import Message

from foureyes import errors, limits
from foureyes.net import transport
from foureyes.text.decoding import decode
from foureyes_protos import common_pb2

DEFAULT_ADDRESS = "127.0.0.1:50051"
WORKER_HEADER = "foureyes-worker"
UNMASK_HEADER = "foureyes-unmask"
TOKEN_CHARS = 32_768
"""An identity provider's token can list hundreds of groups."""
START_SECONDS = 2
"""How long permission to start an effect is good for, counted from before its worker asked."""
QUIET_SECONDS = 20.0
"""Each end of a stream sends an empty frame this often. Proxies cut one that has only pings for 60 s."""
OUTCOME = "foureyes/outcome"
"""The content type of a step's reply that holds more than its output."""
UNREADABLE = "foureyes/unreadable"
"""The content type of a delivery whose stored payload failed its digest. Its type name is the reason."""

STATUSES = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.Refused: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
}
_FROM_HOST = "foureyes-error"
_DETAILS_BYTES = 1_200
"""Escaping may triple them, and nginx reads 4,096 bytes of a reply's headers by default."""
_REFUSALS = {*STATUSES.values(), grpc.StatusCode.UNIMPLEMENTED} - {grpc.StatusCode.UNAVAILABLE}
_ANY_ADDRESS_OF_A_NAME = '{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}'

_Channel = TypeVar("_Channel")
_Item = TypeVar("_Item", bound=Message)


def status_of(error: errors.FoureyesError) -> tuple[grpc.StatusCode, str, tuple[tuple[str, str], ...]]:
    """The code, details and trailing metadata. Details travel in a header, and so are kept short."""
    code = next(
        (code for kind, code in STATUSES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL
    )
    details = str(error)[:600].encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
    return code, details, ((_FROM_HOST, error.code),)


def error_of(failure: grpc.aio.AioRpcError, address: str) -> errors.FoureyesError:
    """A host marks its own errors, and its gRPC library adds two. Any other may be a proxy's, and pass."""
    code, details = dict(tuple(failure.trailing_metadata() or ())).get(_FROM_HOST), failure.details() or ""
    if isinstance(code, str):
        return errors.error_from_code(code, details or code)
    if failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and re.search("larger than|exceeds", details):
        return errors.InvalidInput(f"The call is larger than the host accepts ({details}).")
    if failure.code() == grpc.StatusCode.UNIMPLEMENTED and details.startswith("Method not found"):
        return errors.FoureyesError(f"The server at {address} is not a foureyes host, or is an older one.")
    return errors.Unavailable(_why_unreachable(failure.code(), details, address))


def _why_unreachable(code: grpc.StatusCode, details: str, address: str) -> str:
    """gRPC has one status for most of these, so its wording is all there is to go by."""
    http = re.search(r"http2 header with status: (\d+)", details)
    if http or code in _REFUSALS:
        return (
            f"No foureyes host answers at {address}: a proxy or another server answered "
            f"{f'HTTP {http[1]}' if http else code.name}. If that lasts, check its route and its limits."
        )
    if cause := re.search(r"(?:handshake failed|Peer name|Hostname Verification).*", details, re.IGNORECASE):
        return (
            f"The TLS handshake with {address} failed ({cause[0][:200]}). The host must serve TLS there, "
            "with a certificate for that name from an authority that the system or FOUREYES_TLS_CA trusts."
        )
    if re.search("failed to connect.*(closed|reset|broken pipe|end of tcp)", details, re.IGNORECASE):
        advice = (
            "wants a TLS client certificate, set FOUREYES_TLS_CLIENT_CERT and FOUREYES_TLS_CLIENT_KEY"
            if transport.uses_tls(address)
            else f"serves TLS, set FOUREYES_TLS_CA or start the address with {transport.TLS_SCHEME}"
        )
        return (
            f"No foureyes host answers at {address}: the connection was closed at once. If the host {advice}."
        )
    return f"No foureyes host answers at {address}. Start one, or correct FOUREYES_ADDRESS."


def to_error(error: errors.FoureyesError) -> common_pb2.Error:
    return common_pb2.Error(code=error.code, message=str(error)[: limits.ERROR_CHARS])


def from_error(error: common_pb2.Error) -> errors.FoureyesError:
    return errors.error_from_code(error.code, error.message)


def take_frame(items: deque[_Item]) -> list[_Item]:
    """As many of the waiting items as belong in one frame."""
    frame: list[_Item] = []
    size = 0
    while items and size < limits.FRAME_BYTES and len(frame) < limits.BATCH_ITEMS:
        frame.append(items.popleft())
        size += frame[-1].ByteSize()
    return frame


class Pulse:
    """Wakes a stream's sender whenever an empty frame is due, for as long as `run` does."""

    def __init__(self, wake: asyncio.Event) -> None:
        self._wake = wake
        self._is_due = False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(QUIET_SECONDS)
            self._is_due = True
            self._wake.set()

    def take(self) -> bool:
        is_due, self._is_due = self._is_due, False
        return is_due


def resolve_address(address: str | None) -> str:
    return address or os.environ.get("FOUREYES_ADDRESS") or DEFAULT_ADDRESS


def split_address(address: str) -> list[str]:
    """An address may list several hosts, with commas between them."""
    hosts = list(dict.fromkeys(filter(None, map(str.strip, address.split(",")))))
    if not hosts:
        raise errors.InvalidInput("The address names no host. Give HOST:PORT, or several with commas.")
    return hosts


def resolve_token(token: str | None) -> str:
    token = token or os.environ.get("FOUREYES_TOKEN")
    if not token and (path := os.environ.get("FOUREYES_TOKEN_FILE")):
        try:
            token = decode(Path(path).read_bytes())
        except (OSError, UnicodeDecodeError) as error:
            raise errors.Unauthenticated(f"FOUREYES_TOKEN_FILE cannot be read as a key: {error}.") from None
    token = (token or "").strip()
    if not token:
        raise errors.Unauthenticated(
            "There is no key. Set FOUREYES_TOKEN or FOUREYES_TOKEN_FILE, or run `foureyes login`. "
            "On a dev stack, a command can act as a sample identity, such as with --as acme/maker."
        )
    if not (token.isascii() and token.isprintable() and len(token) <= TOKEN_CHARS):
        raise errors.Unauthenticated(
            "The key is not valid: it is too long, or has characters that no key has."
        )
    return token


_channels = WeakSet[grpc.aio.Channel]()


@atexit.register
def _never_free_channels() -> None:
    """grpcio before 1.75 shuts down with its last channel, and can spin for ever if Python is exiting."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_channels)))


def open_channel(address: str) -> grpc.aio.Channel:
    _channels.add(channel := _open(address, grpc.aio.insecure_channel, grpc.aio.secure_channel))
    return channel


async def close_channel(channel: grpc.aio.Channel) -> None:
    """Also lets the event loop hear of every call that this ends.

    grpcio writes a byte to a socket for each, and the loop reads one at each turn. If that socket is full
    when the last channel is freed, grpcio waits for the writer for ever (grpc/grpc#40989).
    """
    await channel.close(None)
    if channel in _channels:  # one within a process has no socket
        async with grpc.aio.insecure_channel("localhost") as idle:  # never connects, so it answers at once
            for _ in range(2):  # an answer can be heard before its own byte is written
                await idle.wait_for_state_change(grpc.ChannelConnectivity.READY)


def open_blocking_channel(address: str) -> grpc.Channel:
    return _open(address, grpc.insecure_channel, grpc.secure_channel)


def _open(address: str, insecure: Callable[..., _Channel], secure: Callable[..., _Channel]) -> _Channel:
    options = [
        ("grpc.max_receive_message_length", limits.RESPONSE_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1_000),
        ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, how long a connection may take
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.keepalive_timeout_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.service_config", _ANY_ADDRESS_OF_A_NAME),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.dns_min_time_between_resolutions_ms", 1_000),  # a restarted container has a new address
    ]
    if not transport.uses_tls(address):
        return insecure(address, options)
    credentials = grpc.ssl_channel_credentials(*transport.client_files())
    return secure(address.removeprefix(transport.TLS_SCHEME), credentials, options)
