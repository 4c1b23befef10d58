"""Caps on how many steps run at once, over all hosts and workers."""

import asyncio
from collections import Counter

import pytest

from foureyes import App, StepContext


class Crowd:
    def __init__(self, **options):
        self.now, self.most = Counter(), Counter()
        self.app = app = App()

        async def work(ctx, skill):
            counted = Counter([ctx.tenant, (ctx.tenant, skill), "all"])
            self.now += counted
            self.most |= self.now
            await asyncio.sleep(0.05)
            self.now -= counted

        @app.skill(role="execute")
        async def fragile(ctx: StepContext) -> None:
            await work(ctx, "fragile")

        @app.skill(role="execute")
        async def sturdy(ctx: StepContext) -> None:
            await work(ctx, "sturdy")

        flow = app.workflow("job", owner="tests")
        flow.step(fragile, **options)
        flow.step(sturdy, after=[])

    async def run(self, system):
        await system.deploy(self.app, without=["audit"])
        other = await system.add_host()
        await system.add_worker(self.app, "execute", host=other)
        makers = [
            await system.client(f"{tenant}/maker", host=host)
            for tenant in ("acme", "globex")
            for host in (system.host, other)
        ]
        batches = await asyncio.gather(*(it.submit_many("job", ["text"] * 8) for it in makers))
        results = await asyncio.gather(*(run.result() for batch in batches for run in batch))
        assert {it.stop_reason for it in results} == {"completed"}


@pytest.mark.long
async def test_a_steps_cap_holds_for_each_tenant_and_slows_no_other_skill(system):
    crowd = Crowd(concurrency=2)
    await crowd.run(system)
    assert crowd.most["acme", "fragile"] == crowd.most["globex", "fragile"] == 2
    assert crowd.most["acme", "sturdy"] > 2


@pytest.mark.long
async def test_a_tenants_cap_holds_over_all_its_steps_and_slows_no_other_tenant(system):
    await system.set_rules({"concurrency": 3})
    crowd = Crowd()
    await crowd.run(system)
    assert crowd.most["acme"] == 3 < crowd.most["globex"]
