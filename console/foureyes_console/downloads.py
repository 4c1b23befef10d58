"""Sending a file that the SDK has written, and so checked, in full."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from foureyes.text.escaping import escape


async def attachment(name: str, write: Callable[[Path], Awaitable[object]]) -> Response:
    """Never with a type that a browser would show, since a run's file can be anyone's HTML."""
    folder = TemporaryDirectory(prefix="foureyes-console-")
    try:
        await write(path := Path(folder.name, "file"))
    except BaseException:
        folder.cleanup()
        raise
    return FileResponse(
        path,
        filename=escape(name),
        media_type="application/octet-stream",
        background=BackgroundTask(folder.cleanup),
    )
