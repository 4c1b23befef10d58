"""Plain `def` skills, tools and effects, which run in threads so that they hold up nothing else."""

import asyncio
import contextvars
import inspect
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import wraps
from typing import Any, TypeVar

from foureyes import limits
from foureyes.errors import StepFailed

_Result = TypeVar("_Result")
_Outcome = tuple[Any, BaseException | None]

left_behind: set[asyncio.Future[_Outcome]] = set()
"""The calls that were cancelled, and whose threads are still running."""

_pool_calls: contextvars.ContextVar[list[Future[Any]] | None] = contextvars.ContextVar("calls", default=None)
_loops_with_pool: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


def as_async(function: Callable[..., Any], *, sees_it_out: bool = False) -> Callable[..., Awaitable[Any]]:
    """A thread cannot be stopped. A cancelled call leaves it behind or, with `sees_it_out`, waits for it."""
    if inspect.iscoroutinefunction(function):
        return function

    @wraps(function)
    async def threaded(*arguments: Any, **keywords: Any) -> Any:
        ended = _start(lambda: function(*arguments, **keywords))
        while not ended.done():
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError:
                if not sees_it_out:
                    left_behind.add(ended)
                    ended.add_done_callback(left_behind.discard)
                    raise
        result, error = ended.result()
        if error is not None:
            raise error
        return await result if inspect.isawaitable(result) else result  # as from a decorated `async def`

    return threaded


def _start(call: Callable[[], Any]) -> asyncio.Future[_Outcome]:
    """In a thread of its own: a pool would make calls queue, and its threads keep a process from exiting."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[_Outcome] = loop.create_future()

    def run() -> None:
        outcome: _Outcome
        try:
            outcome = call(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the loop has closed, and nobody is waiting
            loop.call_soon_threadsafe(ended.set_result, outcome)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return ended


class _Pool(ThreadPoolExecutor):
    """Behind `asyncio.to_thread`. Its calls never queue, so none begins long after it was permitted."""

    def submit(
        self, function: Callable[..., _Result], /, *arguments: Any, **keywords: Any
    ) -> Future[_Result]:
        call = super().submit(function, *arguments, **keywords)
        if (calls := _pool_calls.get()) is not None:
            calls.append(call)
        return call


@asynccontextmanager
async def seeing_threads_out() -> AsyncIterator[None]:
    """If the block fails or is cancelled, wait for its calls to `asyncio.to_thread`, which go on running."""
    if (loop := asyncio.get_running_loop()) not in _loops_with_pool:
        _loops_with_pool.add(loop)
        loop.set_default_executor(_Pool(limits.WORKER_CONCURRENCY))
    calls: list[Future[Any]] = []
    token = _pool_calls.set(calls)
    try:
        yield
    except (Exception, asyncio.CancelledError):
        while not all(it.done() for it in calls):
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.05)
        raise
    finally:
        _pool_calls.reset(token)


class Bridge:
    """Lets a step's threads wait for coroutines on its event loop, until the step is over."""

    _loop: asyncio.AbstractEventLoop | None = None
    _thread: int | None = None

    def __init__(self) -> None:
        self._waits: set[Future[Any]] = set()

    def __enter__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    def __exit__(self, *_: object) -> None:
        self._loop = None
        for wait in list(self._waits):
            wait.cancel()

    async def reach(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Await it on the step's event loop, even from another, such as a framework's `run_sync` makes."""
        if self._thread in (None, threading.get_ident()):
            return await work
        return await asyncio.to_thread(self.wait, work)

    def wait(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        loop = self._loop
        if loop is None or threading.get_ident() == self._thread:
            work.close()
            raise StepFailed("In an `async def`, use `await`.") if loop else asyncio.CancelledError()
        self._waits.add(wait := asyncio.run_coroutine_threadsafe(work, loop))
        try:
            if self._loop is None:  # it ended just now
                wait.cancel()
            return wait.result()
        except CancelledError:  # an `Exception`, which a skill's retry loop would swallow
            raise asyncio.CancelledError from None
        finally:
            self._waits.discard(wait)
