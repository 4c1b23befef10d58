"""Files, which pass through a part at a time."""

from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import quote

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from foureyes import Client, limits
from foureyes.client import transfer
from foureyes.files import File, check_name
from foureyes_api.operation import BYTES, Upload, operation

_FileName = Annotated[str, Field(min_length=1, max_length=limits.FILE_NAME_CHARS)]
_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


@operation("POST", "/files", status=201)
async def upload_file(client: Client, body: Upload, name: _FileName) -> File:
    """Store a file. Put the reply in a run's input, an event or a form's answer within a day."""
    return await transfer.upload(client._connection, client._tenant, name, body)


@operation("GET", "/files/{file_sha256}", media_type=BYTES)
async def download_file(client: Client, file_sha256: _Hash, name: _FileName = "file") -> Response:
    """A run's file, as an attachment of that `name`.

    If the stored file does not have its hash, its last part is withheld and the connection is broken.
    """
    parts = client.read_file(File(file_sha256, check_name(name), 0))
    first = await anext(parts)  # so that a refusal still gets its status

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for part in parts:
            yield part

    disposition = f"attachment; filename*=utf-8''{quote(name, safe='')}"
    return StreamingResponse(whole(), media_type=BYTES, headers={"Content-Disposition": disposition})
