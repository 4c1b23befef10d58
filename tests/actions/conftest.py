import pytest

from foureyes import verify
from tests.support.wires import Wires


class Desk:
    """The people around the runs of `wires`, in local mode."""

    def __init__(self, local, wires, folder):
        self.local, self.wires, self._folder = local, wires, folder
        self.maker, self.operator, self.auditor = (
            local.client(f"acme/{it}") for it in ("maker", "operator", "auditor")
        )

    async def start(self, code):
        self.wires.code = code
        self.run = await self.maker.submit("wires", "Pay them.")
        return await self.run.wait()

    async def gates(self):
        await self.run.wait()
        return await self.maker.list_gates(self.run.run_id)

    async def vote(self, gate=None, choice="approve", reason="In order.", by="checker1"):
        [gate] = [gate] if gate else await self.gates()
        await self.local.client(f"acme/{by}").vote(gate.gate_id, choice, digest=gate.digest, reason=reason)

    async def events(self, event_type):
        return [it async for it in self.auditor.records(self.run.run_id) if it.event_type == event_type]

    async def dead_letter(self):
        assert (await self.run.wait()).state == "blocked"
        [letter] = await self.operator.list_dead_letters()
        return letter

    async def ending(self):
        """Its stop reason and output, once its records have been replayed and verified."""
        run = await self.run.wait()
        assert run.state == "finished", (run.state, await self.operator.list_dead_letters())
        assert (await self.auditor.replay(run.run_id)).difference is None
        await self.auditor.export(bundle := self._folder / f"{run.run_id}.zip", run_id=run.run_id)
        assert verify(bundle, self.local.witness_key.read_text()).failures == []
        return run.stop_reason, run.output


@pytest.fixture
def wires():
    return Wires()


@pytest.fixture
def foureyes_app(wires):
    return wires.app


@pytest.fixture
def desk(local, wires, tmp_path):
    return Desk(local, wires, tmp_path)
