"""The sending half of a stream whose receiving half runs beside it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sized
from typing import Any, TypeVar

from foureyes.net import wire

_Frame = TypeVar("_Frame")
_MOST_UNSENT = 20_000


async def frames(
    wake: asyncio.Event, take: Callable[[], _Frame | None], empty: _Frame, *beside: Coroutine[Any, Any, None]
) -> AsyncIterator[_Frame]:
    """Yield what `take` has whenever `wake` is set, until any of `beside` ends. Its error is the stream's."""
    pulse = wire.Pulse(wake)
    tasks = [asyncio.create_task(it) for it in (*beside, pulse.run())]
    for task in tasks:
        task.add_done_callback(lambda _: wake.set())
    try:
        while True:
            wake.clear()
            if pulse.take():
                yield empty
            while (frame := take()) is not None:
                yield frame
            for task in tasks:
                if task.done():
                    task.result()
                    return
            await wake.wait()
    finally:
        for task in tasks:
            task.cancel()


async def until_read(unsent: Sized) -> None:
    """Stop reading from a caller who does not read the answers, which would pile up here."""
    while len(unsent) > _MOST_UNSENT:
        await asyncio.sleep(0.05)
