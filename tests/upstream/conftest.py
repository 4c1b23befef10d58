import pytest

from foureyes import verify
from tests.support.upstream import Upstream


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path)


class People:
    def __init__(self, local, folder):
        self.local, self._folder = local, folder
        self.maker, self.operator, self.auditor = (
            local.client(f"acme/{it}") for it in ("maker", "operator", "auditor")
        )

    async def start(self, workflow, request="Go."):
        self.run = await self.maker.submit(workflow, request)
        return await self.run.wait()

    async def gate(self):
        [gate] = await self.maker.list_gates(self.run.run_id)
        return gate

    async def vote(self, choice="approve", by="checker1"):
        gate = await self.gate()
        await self.local.client(f"acme/{by}").vote(gate.gate_id, choice, digest=gate.digest, reason="Seen.")
        return await self.run.wait()

    async def dead_letter(self):
        assert (await self.run.wait()).state == "blocked"
        [letter] = [it for it in await self.operator.list_dead_letters() if it.run_id == self.run.run_id]
        return letter

    async def events(self):
        return [it.event_type async for it in self.auditor.records(self.run.run_id)]

    async def publish(self, app):
        """Gives what the seconder was shown."""
        shown = []
        for definition in app.definitions():
            if change := await self.local.client("acme/admin").publish_workflow(definition):
                shown.append((await self.local.client("acme/admin2").get_run(change.run_id)).input)
                await self.local.client("acme/admin2").second(change, reason="Read.")
        return shown

    async def ending(self):
        """Once its records have been replayed and verified."""
        run = await self.run.wait()
        assert run.state == "finished", (run.state, await self.operator.list_dead_letters())
        assert (await self.auditor.replay(run.run_id)).difference is None
        await self.auditor.export(bundle := self._folder / f"{run.run_id}.zip", run_id=run.run_id)
        assert verify(bundle, self.local.witness_key.read_text()).failures == []
        return await self.maker.get_run(run.run_id)


@pytest.fixture
def people(local, tmp_path):
    return People(local, tmp_path)
