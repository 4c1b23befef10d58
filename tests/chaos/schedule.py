"""Which faults strike, in what order, and when."""

import asyncio
import random
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.faults import KINDS

_AT_ONCE = 4
_LAST_MARK = 0.85


class Fault(NamedTuple):
    kind: str
    target: str
    mark: int
    """It is due once this many requests have started."""
    seed: float


def draw_faults(seed, count, requests, kinds):
    """Each kind comes once before any comes twice, and takes its targets in turn."""
    dice, names = random.Random(f"faults {seed}"), []
    targets = {name: dice.sample(KINDS[name].targets, len(KINDS[name].targets)) for name in kinds}
    while len(names) < count:
        deck = [name for name in kinds for _ in range(KINDS[name].weight if names else 1)]
        names += dice.sample(deck, len(deck))
    faults = []
    for number, name in enumerate(names[:count], 1):
        targets[name].append(target := targets[name].pop(0))
        faults.append(Fault(name, target, int(requests * _LAST_MARK * number / count), dice.random()))
    return faults


class Schedule:
    def __init__(self, faults, cluster, load, say):
        self.faults, self._cluster, self._load, self._say = faults, cluster, load, say
        self._turns = defaultdict(asyncio.Lock)
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._begun = 0
        self.landed, self.hits = Counter(), Counter()

    @property
    def slowdown(self):
        """The load slows down while a fault has to wait or is redeploying, so as to outlast them all."""
        if not self._cluster.is_sound.is_set():
            return 25
        if self._begun == len(self.faults) or self.faults[self._begun].mark >= self._load.started - 1:
            return 1
        return 5 if self._load.started < self.faults[-1].mark else 25

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for fault in self.faults:
                while self._load.started < fault.mark:
                    await asyncio.sleep(0.02)
                tasks.create_task(self._inflict(fault))

    async def _inflict(self, fault):
        async with self._turns[fault.target], self._room:
            self._begun += 1
            on = f" on {fault.target}" if len(KINDS[fault.kind].targets) > 1 else ""
            self._say(f"fault {self._begun}: {fault.kind}{on}, with {self._load.ended:,} requests done")
            dice = random.Random(fault.seed)
            hits = await KINDS[fault.kind].inflict(self._cluster, fault.target, dice)
            self.landed[fault.kind] += bool(hits)
            self.hits[fault.kind] += hits
