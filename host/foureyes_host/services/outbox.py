"""The sending half of a stream whose receiving half runs beside it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

_Frame = TypeVar("_Frame")


async def frames(
    receive: Coroutine[Any, Any, None], wake: asyncio.Event, take: Callable[[], _Frame | None]
) -> AsyncIterator[_Frame]:
    """Yield what `take` has whenever `wake` is set, until `receive` ends. Its error becomes the stream's."""
    receiver = asyncio.create_task(receive)
    receiver.add_done_callback(lambda _: wake.set())
    try:
        while True:
            wake.clear()
            while (frame := take()) is not None:
                yield frame
            if receiver.done():
                receiver.result()
                return
            await wake.wait()
    finally:
        receiver.cancel()
