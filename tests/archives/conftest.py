"""An auditor's desk over a host that has a place for archives. Tests take the archiver's turns themselves."""

import asyncio
from datetime import timedelta

import pytest

from foureyes_host.archiving.archiver import Archiver
from tests.evidence.conftest import Desk
from tests.support.system import until


class Vault(Desk):
    def __init__(self, system, auditor, folder, place):
        super().__init__(system, auditor, folder)
        self.place = place

    async def sealed(self):
        async def is_sealed():
            log = await self.auditor.get_log()
            waiting = await self.system.sql("SELECT FROM runs WHERE state = 'finished' AND NOT summarized")
            return not waiting and log.sealed == log.size == (await self.auditor.get_log()).size

        await until(is_sealed)

    async def turns(self, **duration):
        """Moves the clock on, and lets the archiver do all that is then due."""
        await self.sealed()
        core = self.system.host.core
        core.database.clock_offset += timedelta(**duration)
        while await core.archiver.turn():
            pass
        return await self.auditor.list_archives()

    async def archive(self):
        """Whatever may leave."""
        status = await self.turns(minutes=3)
        assert status.fault is None
        return status

    async def live(self):
        return {it["id"] for it in await self.system.sql("SELECT id FROM runs WHERE workflow <> 'change'")}

    def files(self):
        return sorted(str(it.relative_to(self.place)) for it in self.place.rglob("*") if it.is_file())

    async def recovered(self):
        """A host waits a moment after a fault, and another's claim must run out."""

        async def is_done():
            status = await self.turns()
            busy = await self.system.sql("SELECT FROM archivers WHERE busy_until > now()")
            return not (busy or status.fault) and await self.turns()

        return await until(is_done)

    async def agree(self, change):
        await (await self.system.client("acme/admin2")).second(await change, reason="Agreed.")

    async def history(self, **options):
        """The verdict on the archives with the live log, which must be good."""
        verdict = self.verify(await self.export(live=True), archives=self.place, **options)
        assert verdict.failures == []
        return verdict


@pytest.fixture
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("archives")


@pytest.fixture
def host_settings(place, monkeypatch):
    monkeypatch.setattr(Archiver, "_work", lambda _: asyncio.sleep(0))
    return {"lease_seconds": 3600, "archive_place": str(place)}


@pytest.fixture
async def vault(system, tmp_path, place):
    token = await system.new_key("acme/examiner", ["auditor", "unmask"])
    it = Vault(system, await system.client(token=token, unmask=True, patience=0), tmp_path, place)
    await system.deploy(it.payments.app)
    await system.set_rules({"archive_after": "1m", "retention_days": 0})
    return it
