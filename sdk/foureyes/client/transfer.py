"""Sending and fetching files, a part at a time."""

import hashlib
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Iterable

import grpc

from foureyes import limits
from foureyes.client.connection import Connection
from foureyes.errors import Conflict, Unavailable
from foureyes.files import File, check_name
from foureyes.net import wire
from foureyes_protos import files_pb2, workers_pb2


async def _each(data: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in data:
        yield piece


async def _parts(data: Iterable[bytes] | AsyncIterable[bytes]) -> AsyncIterator[files_pb2.FilePart]:
    size, buffer = limits.FILE_PART_BYTES, bytearray()
    async for piece in data if isinstance(data, AsyncIterable) else _each(data):
        for start in range(0, len(piece), size):
            buffer += piece[start : start + size]
            if len(buffer) > size:
                yield files_pb2.FilePart(data=bytes(buffer[:size]))
                del buffer[:size]
    yield files_pb2.FilePart(data=bytes(buffer), is_last=True)


async def upload(
    connection: Connection,
    tenant: str,
    name: str,
    data: Iterable[bytes] | AsyncIterable[bytes],
    lease: workers_pb2.Lease | None = None,
) -> File:
    check_name(name)
    failure: list[Exception] = []

    async def requests() -> AsyncIterator[files_pb2.FilePart]:
        numbers = itertools.count()
        try:
            async for part in _parts(data):
                if next(numbers) == 0:
                    part.MergeFrom(files_pb2.FilePart(tenant=tenant, lease=lease))
                yield part
        except Exception as error:  # gRPC would log it, and report only that the call was cancelled
            failure.append(error)

    await connection.find_host()
    address = connection.address
    stream = connection.files.Upload(requests(), metadata=connection.metadata)
    try:
        async for stored in stream:
            connection.answered()
            return File(stored.sha256, name, stored.size)
    except grpc.aio.AioRpcError as error:
        failure.append(connection.failed_at(address, wire.error_of(error, address)))
    finally:
        stream.cancel()
    raise failure[0] if failure else Unavailable("The host ended the upload.")


async def download(
    connection: Connection, tenant: str, file: File, lease: workers_pb2.Lease | None = None
) -> AsyncIterator[bytes]:
    digest = hashlib.sha256()
    for number in itertools.count():
        request = files_pb2.ReadFileRequest(tenant=tenant, sha256=file.file_sha256, part=number, lease=lease)
        part = await connection.call(connection.files.ReadFile, request)
        digest.update(part.data)
        if part.is_last and digest.hexdigest() != file.file_sha256:
            raise Conflict(f"The stored file {file.name!r} does not have its hash, so it has been altered.")
        yield part.data
        if part.is_last:
            return
