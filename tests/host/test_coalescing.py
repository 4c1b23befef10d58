import asyncio

import pytest

from foureyes.coalescing import Coalesced


async def test_callers_share_a_read_but_never_one_that_began_before_they_asked():
    stored, reads, may_end = {"a": 1, "b": 1}, [], asyncio.Event()

    async def read(keys):
        reads.append(keys)
        seen = dict(stored)
        await may_end.wait()
        return seen

    shared = Coalesced(read)
    early = asyncio.create_task(shared.get("a"))
    while not reads:
        await asyncio.sleep(0)
    stored["a"] = 2
    impatient, *late = [asyncio.create_task(shared.get(it)) for it in "aabc"]
    await asyncio.sleep(0)
    impatient.cancel()
    may_end.set()
    assert (await asyncio.gather(early, *late), reads) == ([1, 2, 1, None], [["a"], ["a", "b", "c"]])


async def test_a_read_that_fails_does_not_fail_the_next():
    async def read(keys):
        return {it: 1 / int(it) for it in keys}

    shared = Coalesced(read)
    with pytest.raises(ZeroDivisionError):
        await shared.get("0")
    assert await shared.get("1") == 1
