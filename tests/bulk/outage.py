"""A tenant whose runs pile up as dead letters, until the outside system is back."""

import asyncio

from foureyes import StepFailed
from tests.api.world import World


class Outage(World):
    async def open(self):
        await super().open()
        self.operator = await self.system.client("acme/operator")
        self.calls = 0
        self.is_down = True

        async def code(ctx):
            self.calls += 1
            if self.is_down:
                raise StepFailed("The ledger is down.")
            return "Done."

        self.skills.code = code
        return self

    async def block(self, count):
        return sorted(await asyncio.gather(*(self.start("failing") for _ in range(count))))

    async def states(self, run_ids):
        runs = await asyncio.gather(*map(self.maker.wait, run_ids))
        return [it.stop_reason or it.state for it in runs]

    async def apply(self, preview):
        return [it.outcome for it in await self.operator.apply_bulk(preview, reason="The ledger is back.")]
