"""One trial: start the system, run the load through the faults, let it heal, and check what is left."""

import asyncio
import time
from contextlib import suppress

import uvloop

from foureyes_local.identities import TENANTS
from tests.chaos.aftermath import Aftermath
from tests.chaos.checks import violations
from tests.chaos.cluster import Cluster
from tests.chaos.ledger import Ledger, draw_requests
from tests.chaos.load import Load
from tests.chaos.report import report
from tests.chaos.schedule import Schedule, draw_faults
from tests.chaos.timetable import Timetable

_QUIET_SECONDS = 90
"""With no request getting anywhere for this long, the rest are taken to be stuck."""
_MENDING_SECONDS = 30
_EVIDENCE_SECONDS = 600


class Trial:
    def __init__(self, options, folder):
        self._options, self._folder = options, folder
        requests = draw_requests(options.seed, options.requests, not options.no_agents, not options.no_cases)
        self._ledger, self._after = Ledger(requests), Aftermath()
        self._began = time.monotonic()

    def run(self):
        """Prints its progress and its report, and gives whether every check held."""
        schedule = uvloop.run(self._run())
        self._say("verifying and replaying")
        self._after.read(self._folder, self._ledger)
        found = violations(self._ledger, self._after)
        self._say("done")
        print(*report(self._ledger, self._after, schedule, found), sep="\n")
        return not any(found.values())

    def _say(self, text):
        print(f"{time.monotonic() - self._began:6.1f} s  {text}", flush=True)

    async def _run(self):
        options, ledger = self._options, self._ledger
        faults = draw_faults(options.seed, options.faults, options.requests, options.only)
        async with Cluster(self._folder, ledger, options.entry) as cluster, Load(cluster, ledger) as load:
            timetable = Timetable(load, ledger, () if options.no_cases else TENANTS)
            await timetable.set_up()
            self._say("the system is up")
            schedule = Schedule(faults, cluster, load, self._say)
            async with asyncio.TaskGroup() as tasks:
                striking = tasks.create_task(schedule.run())
                backfilling = tasks.create_task(timetable.backfill())
                working = tasks.create_task(load.run(lambda: schedule.slowdown / options.rate))
                if reason := await self._watch(load, working):
                    ledger.surprises.append(f"the load was given up, as {reason}")
                    working.cancel()
                # A fault that still waits for a call to catch will get none.
                await asyncio.wait([striking], timeout=_MENDING_SECONDS)
                striking.cancel()
                backfilling.cancel()
            await timetable.wind_up()
            self._say("the load and the faults are over; exporting")
            with suppress(TimeoutError):  # the checks then miss the export
                async with asyncio.timeout(_EVIDENCE_SECONDS):
                    await self._after.ask(load, self._folder, ledger)
        return schedule

    async def _watch(self, load, working):
        """Returns when the load is over, or with the reason to wait no longer."""
        ended, moved_at = 0, time.monotonic()
        while not (await asyncio.wait([working], timeout=1))[0]:
            now = time.monotonic()
            if load.ended > ended:
                ended, moved_at = load.ended, now
            if now - moved_at > _QUIET_SECONDS:
                return f"no request ended in {_QUIET_SECONDS} s"
            if now - self._began > self._options.minutes * 60:
                return f"it outlasted --minutes {self._options.minutes}"
        return None
