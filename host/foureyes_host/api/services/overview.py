"""How a tenant's work is going: who serves it, what waits, and what each hour did."""

from datetime import timedelta

import orjson

from foureyes.errors import InvalidInput
from foureyes.records import AUDIT
from foureyes_host.api.call import Call
from foureyes_host.core import Core
from foureyes_host.queue.names import skill_of, taker_of
from foureyes_host.queue.roster import LAPSE, Connected
from foureyes_host.store.activity import COST
from foureyes_host.store.ledger import timestamp
from foureyes_protos import overview_pb2
from foureyes_protos.overview_pb2 import ActivityList, BacklogList, WorkerList

_MOST_COUNTED = 100_000
_MOST_HOURS = 24 * 31


class Overview:
    def __init__(self, core: Core) -> None:
        self._db = core.database

    async def ListWorkers(self, request: overview_pb2.OverviewRequest, call: Call) -> WorkerList:
        tenant = call.tenant(request.tenant)
        rosters = await self._db.fetch("list_rosters", tenant, LAPSE)
        leases = await self._db.fetch("count_leases", tenant)
        running = {(name, principal): count for principal, name, count in leases}
        # One that has moved from a host that died is on two rosters, and the later is right.
        workers = {
            (it.name, it.principal): WorkerList.Worker(
                name=it.name,
                principal=it.principal,
                skills=filter(None, map(skill_of, it.queues)),
                agent_types=sorted({taker_of(queue) for queue in it.queues if not skill_of(queue)}),
                running=running.get((it.name, it.principal), 0),
                connected_at=it.since,
                seen_at=timestamp(seen_at),
            )
            for listed, seen_at in rosters
            for it in map(Connected._make, orjson.loads(listed))
        }
        return WorkerList(workers=[workers[key] for key in sorted(workers)])

    async def ListBacklogs(self, request: overview_pb2.OverviewRequest, call: Call) -> BacklogList:
        tenant = call.tenant(request.tenant)
        topics = [name for (name,) in await self._db.fetch("list_topics", tenant)]
        counts = await self._db.fetch("count_backlogs", tenant, _MOST_COUNTED)
        now = await self._db.value("now", self._db.clock_offset, [])
        names = sorted({AUDIT, *topics, *(taker_of(row["queue"]) for row in counts)})
        backlogs = {name: BacklogList.Backlog(topic=f"{name}/{tenant}") for name in names}
        for queue, state, count, due_at in counts:
            it = backlogs[taker_of(queue)]
            setattr(it, state, min(getattr(it, state) + count, _MOST_COUNTED))
            if due_at and due_at <= now:
                it.oldest_at = min(filter(None, [it.oldest_at, timestamp(due_at)]))
        return BacklogList(backlogs=backlogs.values())

    async def GetActivity(self, request: overview_pb2.GetActivityRequest, call: Call) -> ActivityList:
        tenant = call.tenant(request.tenant)
        if not 1 <= request.hours <= _MOST_HOURS:
            raise InvalidInput(f"Activity is given for 1 to {_MOST_HOURS} hours.")
        now = await self._db.value("now", self._db.clock_offset, [])
        last = now.replace(minute=0, second=0, microsecond=0)
        starts = [last - timedelta(hours=ago) for ago in reversed(range(request.hours))]
        rows = await self._db.fetch("list_activity", tenant, starts[0])
        hours = {start: ActivityList.Activity(start=timestamp(start)) for start in starts}
        for hour, measure, amount in (row for row in rows if row["hour"] in hours):
            if measure.startswith(COST):
                hours[hour].cost[measure.removeprefix(COST)] = f"{amount.normalize():f}"
            else:
                setattr(hours[hour], measure, int(amount))
        return ActivityList(hours=hours.values())
